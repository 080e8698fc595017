//! Where a server is and how to start it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use folkmoot_core::{Env, Error, Secret};
use folkmoot_process::Command;
use reqwest::Url;

use super::remote::Remote;
use super::{McpClient, connect, http};

/// An MCP server to connect to: a program that speaks on stdio, or a streamable HTTP address.
///
/// ```no_run
/// # async fn example() -> Result<(), folkmoot_core::Error> {
/// use folkmoot_mcp::McpServer;
///
/// let client = McpServer::stdio("orders", ["python3", "orders.py"])?.connect().await?;
/// for tool in client.tools() {
///     println!("{}", tool.spec().name);
/// }
/// client.close().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    pub(super) name: String,
    pub(super) place: Place,
    pub(super) env: Env,
    explicit: Env,
    pub(super) headers: Vec<(String, Secret)>,
    pub(super) only: Option<Vec<String>>,
    pub(super) prefix: String,
    pub(super) startup_timeout: Duration,
    pub(super) call_timeout: Duration,
}

#[derive(Clone)]
pub(super) enum Place {
    Stdio(Command),
    Http(Url),
}

impl McpServer {
    /// How long connecting may take unless [another time](Self::startup_timeout) is set.
    pub const DEFAULT_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
    /// How long a call may take unless [another time](Self::call_timeout) is set.
    pub const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(300);

    /// A server that is started with `command`: a program and its arguments, which no shell reads.
    /// `name` is what errors call it.
    ///
    /// # Errors
    /// When the command is empty.
    pub fn stdio(
        name: impl Into<String>,
        command: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        let name = name.into();
        let Some(command) = Command::from_words(command) else {
            return Err(Error::Invalid(format!(
                "the `command` of MCP server `{name}` names no program; write one such as \
                 [\"python3\", \"server.py\"]"
            )));
        };
        Ok(Self::new(name, Place::Stdio(command)))
    }

    /// A server that speaks streamable HTTP at `url`. `name` is what errors call it.
    ///
    /// # Errors
    /// When `url` is not an http or https address.
    pub fn http(name: impl Into<String>, url: impl AsRef<str>) -> Result<Self, Error> {
        let name = name.into();
        match Url::parse(url.as_ref()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                Ok(Self::new(name, Place::Http(url)))
            }
            _ => Err(Error::Invalid(format!(
                "the `url` of MCP server `{name}` is not an http or https address; write one such \
                 as `http://localhost:8000/mcp`"
            ))),
        }
    }

    fn new(name: String, place: Place) -> Self {
        Self {
            name,
            place,
            env: Env::from_process(),
            explicit: Env::empty(),
            headers: Vec::new(),
            only: None,
            prefix: String::new(),
            startup_timeout: Self::DEFAULT_STARTUP_TIMEOUT,
            call_timeout: Self::DEFAULT_CALL_TIMEOUT,
        }
    }

    /// Sets a stdio server's working folder. A relative path to the program starts there.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        if let Place::Stdio(command) = self.place {
            self.place = Place::Stdio(command.dir(dir));
        }
        self
    }

    /// Sets the environment, which is otherwise this process's. A stdio server gets it without the
    /// variables that are [named like keys](Env::without_keys). For an HTTP server it is where the
    /// proxy variables are read.
    pub fn env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// Sets a variable that a stdio server gets even if it is a key.
    pub fn var(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { explicit: self.explicit.with(name, value), ..self }
    }

    /// Sets a header for every request to an HTTP server.
    pub fn secret_header(mut self, name: impl Into<String>, value: Secret) -> Self {
        self.headers.push((name.into(), value));
        self
    }

    /// Takes only these of its tools, by the server's names. Connecting fails if one is missing.
    pub fn only(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Puts `prefix` before the name of each tool, for servers that have names in common.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets how long it may take to start the server, greet it and list its tools.
    pub fn startup_timeout(self, startup_timeout: Duration) -> Self {
        Self { startup_timeout, ..self }
    }

    /// Sets how long a call may take.
    pub fn call_timeout(self, call_timeout: Duration) -> Self {
        Self { call_timeout, ..self }
    }

    /// Checks what can be checked without starting or contacting anything.
    ///
    /// # Errors
    /// When the program or its folder is missing, or a header is malformed.
    pub fn check(&self) -> Result<(), Error> {
        let checked = match &self.place {
            Place::Stdio(command) => self.with_vars(command).locate().map(drop).map_err(|error| {
                let hint = match &error {
                    folkmoot_process::Error::NotOnPath(name)
                        if name.to_string_lossy().contains(' ') =>
                    {
                        " (each argument is an item of its own in `command`)"
                    }
                    _ => "",
                };
                format!("{error}{hint}")
            }),
            Place::Http(_) => http::header_map(&self.headers).map(drop),
        };
        checked.map_err(|problem| {
            Error::Invalid(format!("{} cannot be used: {problem}", self.title()))
        })
    }

    /// Starts or contacts the server, and lists its tools.
    ///
    /// Cancelling it ends the server's process.
    ///
    /// # Errors
    /// When the server cannot be started or reached, or does not answer in time. The error names
    /// it, and has the end of what it logged.
    pub async fn connect(self) -> Result<McpClient, Error> {
        self.check()?;
        connect::connect(&self).await
    }

    pub(super) fn with_vars(&self, command: &Command) -> Command {
        command.clone().vars(self.env.without_keys(&[]).iter()).vars(self.explicit.iter())
    }

    fn title(&self) -> String {
        match &self.place {
            Place::Stdio(_) => format!("MCP server `{}`", self.name),
            // Some services put the key in the path, so only the origin is shown.
            Place::Http(url) => {
                format!("MCP server `{}` at {}", self.name, url.origin().ascii_serialization())
            }
        }
    }

    pub(super) fn remote(&self) -> Remote {
        let is_key = |name: &str| {
            let name = name.to_ascii_lowercase();
            ["key", "token", "secret", "pass", "auth"].iter().any(|word| name.contains(word))
        };
        let mut named: Vec<(String, Secret)> =
            self.explicit.iter().map(|(name, value)| (name.into(), Secret::new(value))).collect();
        for (name, value) in &self.headers {
            // A server that echoes `Bearer x` may well leave out the first word.
            let token = value.expose().rsplit(' ').next().unwrap_or_default();
            named.push((name.clone(), Secret::new(token)));
        }
        if let Place::Http(url) = &self.place {
            named.push(("password".into(), Secret::new(url.password().unwrap_or(url.username()))));
            named.push(("query".into(), Secret::new(url.query().unwrap_or_default())));
            named.extend(url.query_pairs().map(|(name, value)| (name.into(), Secret::new(value))));
        }
        let mut remote =
            Remote { title: self.title(), keys: Vec::new(), settings: Vec::new(), log: None };
        for (name, value) in named {
            if is_key(&name) { &mut remote.keys } else { &mut remote.settings }.push(value);
        }
        remote
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").field("name", &self.name).finish_non_exhaustive()
    }
}
