//! An HTTP client that connects only where the rule permits.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, iter};

use folkmoot_core::ToolError;
use folkmoot_core::text::excerpt;
use reqwest::Response;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, LOCATION};
use reqwest::redirect::Policy;
use tokio::sync::OnceCell;
use url::Url;

use super::address::Rule;

const MAX_REDIRECTS: usize = 10;

#[derive(Debug)]
pub(super) struct Client {
    rule: Arc<Rule>,
    /// Plain HTTP needs no root certificates, which are slow to read and may be missing.
    plain: OnceCell<reqwest::Client>,
    secure: OnceCell<reqwest::Client>,
}

impl Client {
    pub(super) fn new(rule: Rule) -> Self {
        Self { rule: Arc::new(rule), plain: OnceCell::new(), secure: OnceCell::new() }
    }

    pub(super) fn rule(&self) -> &Rule {
        &self.rule
    }

    /// Follows redirects itself, so that each passes the same checks. Safe to cancel.
    pub(super) async fn get(&self, mut url: Url) -> Result<Response, ToolError> {
        for redirects in 0..=MAX_REDIRECTS {
            let response = self.get_once(&url).await.map_err(|problem| {
                let what = if redirects == 0 { "The address" } else { "The redirect to" };
                let url = excerpt(url.as_str(), 300);
                ToolError::new(format!("{what} {url} was not fetched: {problem}."))
            })?;
            let location = response.headers().get(LOCATION);
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                return Ok(response);
            };
            url = url.join(&String::from_utf8_lossy(location.as_bytes())).map_err(|error| {
                ToolError::new(format!("The page redirects to a malformed address ({error})."))
            })?;
        }
        Err(ToolError::new(format!("The page redirects more than {MAX_REDIRECTS} times.")))
    }

    async fn get_once(&self, url: &Url) -> Result<Response, String> {
        let (client, uses_tls) = match url.scheme() {
            "http" => (&self.plain, false),
            "https" => (&self.secure, true),
            _ => return Err("only http and https are supported".to_owned()),
        };
        if !url.host().is_some_and(|host| self.rule.permits_literal(&host)) {
            return Err(NotPublic.to_string());
        }
        let client = client.get_or_try_init(|| self.build(uses_tls)).await.map_err(|error| {
            format!(
                "no HTTP client could be set up ({error}); check the system's root certificates"
            )
        })?;
        let request = client.get(url.clone()).header(ACCEPT, "text/*, */*;q=0.5");
        request.send().await.map_err(|error| root_cause(&error))
    }

    async fn build(&self, uses_tls: bool) -> Result<reqwest::Client, Box<dyn Error + Send + Sync>> {
        let tls = tokio::task::spawn_blocking(move || folkmoot_tls::config(uses_tls)).await??;
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .dns_resolver(Resolver(self.rule.clone()))
            .redirect(Policy::none())
            .no_proxy()
            .user_agent(concat!("folkmoot/", env!("CARGO_PKG_VERSION")));
        Ok(builder.build()?)
    }
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// Applies the rule to the very addresses that are connected to, so a name cannot answer the
/// check with one address and the connection with another.
struct Resolver(Arc<Rule>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let rule = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let permitted: Vec<SocketAddr> =
                found.filter(|found| rule.permits(Some(name.as_str()), found.ip())).collect();
            if permitted.is_empty() {
                return Err(NotPublic.into());
            }
            Ok(Box::new(permitted.into_iter()) as Addrs)
        })
    }
}

#[derive(Debug)]
struct NotPublic;

impl fmt::Display for NotPublic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its host is not public; only the user can allow it (`allow_hosts`)")
    }
}

impl Error for NotPublic {}
