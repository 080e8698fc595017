//! The `fetch_url` tool.

mod address;
mod client;
mod html;
mod page;

use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::text::{excerpt, grouped};
use folkmoot_core::tool::parse_arguments;
use folkmoot_core::{Error, Tool, ToolContext, ToolError, ToolSpec, async_trait};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use self::address::Rule;
use self::client::Client;
use self::page::{MAX_PAGE_BYTES, Page};
use crate::builtin::{MAX_RESULT_BYTES, redacted, spec_of};

/// Lets the tool's own time-out, which says more, come before the runtime's.
const HEAD_START: Duration = Duration::from_secs(5);

/// The tool `fetch_url`, which reads a web page as text.
///
/// It connects to public addresses only, unless others are allowed. The rule holds for what a name
/// resolves to and for every redirect. It uses no proxy, since a proxy would choose the address.
///
/// ```
/// let fetch = folkmoot_tools::FetchUrl::new().allow_host("wiki.internal").allow_host("10.0.0.7");
/// fetch.check()?;
/// # Ok::<(), folkmoot_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct FetchUrl {
    client: Arc<Client>,
    timeout: Duration,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The address, which starts with https:// or http://.
    url: String,
    /// How many bytes of the text to pass over, to go on after a cut.
    offset: Option<usize>,
}

impl FetchUrl {
    /// The tool's name.
    pub const NAME: &str = "fetch_url";
    /// How long a fetch may take unless [another time](Self::timeout) is set.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    /// A tool for public addresses.
    pub fn new() -> Self {
        Self { client: Arc::new(Client::new(Rule::default())), timeout: Self::DEFAULT_TIMEOUT }
    }

    /// Lets one private host through, on any port. A name may then resolve to any address, and an
    /// address may be reached under any name.
    #[must_use]
    pub fn allow_host(self, host_or_ip: impl AsRef<str>) -> Self {
        self.with_rule(|rule| rule.allow(host_or_ip.as_ref()))
    }

    /// Sets whether every address is let through, those of this machine and its network too.
    #[must_use]
    pub fn allow_private(self, allow_private: bool) -> Self {
        self.with_rule(|rule| rule.allows_private = allow_private)
    }

    /// Sets how long a fetch may take, with its redirects.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Checks what was given to [`allow_host`](Self::allow_host). A malformed host lets nothing
    /// through.
    ///
    /// # Errors
    /// When one is not a name or an IP address alone.
    pub fn check(&self) -> Result<(), Error> {
        let Some(text) = self.client.rule().malformed() else { return Ok(()) };
        Err(Error::Invalid(format!(
            "`{}` cannot be allowed for `fetch_url`; write a name or an IP address without scheme, \
             port or wildcard, such as `wiki.internal` or `10.0.0.7`",
            excerpt(text, 200).escape_debug()
        )))
    }

    fn with_rule(self, change: impl FnOnce(&mut Rule)) -> Self {
        let mut rule = self.client.rule().clone();
        change(&mut rule);
        Self { client: Arc::new(Client::new(rule)), ..self }
    }
}

impl Default for FetchUrl {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Tool for FetchUrl {
    fn spec(&self) -> ToolSpec {
        let description = "Get a web page or text document by its http or https address. HTML \
            comes as readable text with its links; scripts are not run. Binary files and private \
            addresses are refused. A long page is cut, with a notice of where to go on.";
        spec_of::<Arguments>(Self::NAME, description)
            .safe_to_repeat(true)
            .read_only(true)
            .timeout(self.timeout.saturating_add(HEAD_START))
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let Arguments { url, offset } = parse_arguments(arguments)?;
        let url = Url::parse(&url).map_err(|error| {
            ToolError::new(format!(
                "`url` is not an address ({error}). Give a whole one, starting with https://."
            ))
        })?;
        let download = async { Page::download(self.client.get(url).await?).await };
        let page = tokio::time::timeout(self.timeout, download).await.map_err(|_| {
            ToolError::new(format!("The page did not arrive within {:?}.", self.timeout))
        })??;
        let (status, is_whole) = (page.status, page.is_whole);
        let text = tokio::task::spawn_blocking(|| page.into_text()).await?;
        let text = text.map(|text| redacted(text, context.secrets()));
        if !status.is_success() {
            let said = text.unwrap_or_default();
            let failure = format!("The server answered {status}.\n{}", excerpt(&said, 1_000));
            return Err(ToolError::new(failure.trim_end()));
        }
        part(&text?, offset.unwrap_or(0), is_whole)
    }
}

fn part(text: &str, offset: usize, is_whole: bool) -> Result<String, ToolError> {
    let all = grouped(text.len() as u64);
    if text.is_empty() {
        return Ok("[The page has no text.]".to_owned());
    } else if offset >= text.len() {
        return Err(ToolError::new(format!("`offset` is past the end: the text has {all} bytes.")));
    }
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(start + MAX_RESULT_BYTES);
    let part = &text[start..end];
    Ok(if end < text.len() {
        format!(
            "{part}\n[Cut: the text has {all} bytes. For more, call again with `offset` {end}.]"
        )
    } else if is_whole {
        part.to_owned()
    } else {
        format!("{part}\n[The page goes on past the limit of {} MiB.]", MAX_PAGE_BYTES >> 20)
    })
}
