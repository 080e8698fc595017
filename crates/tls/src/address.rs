//! Which addresses are local, and which proxy leads to the others.

use std::fmt;
use std::net::IpAddr;

use folkmoot_core::Env;
use folkmoot_core::text::excerpt;
use reqwest::{NoProxy, Url};

/// A proxy, and the hosts that it is not used for.
#[derive(Clone)]
pub struct Proxy {
    url: Url,
    exceptions: Option<NoProxy>,
}

impl Proxy {
    /// The proxy that was set, or else the one that the standard variables name for `target`.
    ///
    /// # Errors
    /// When its address cannot be used. The text says where that came from, and holds no key.
    pub fn choose(set: Option<&str>, env: &Env, target: &Url) -> Result<Option<Self>, String> {
        if let Some(text) = set {
            return Ok(Some(Self { url: parse(text, "`proxy`")?, exceptions: None }));
        }
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&name| env.get(name).map(|value| (name, value)))
        };
        let exceptions = first_set(&["no_proxy", "NO_PROXY"]).map_or("", |(_, hosts)| hosts);
        if is_loopback(target) || exceptions.split(',').any(|host| host.trim() == "*") {
            return Ok(None);
        }
        let variables = match target.scheme() {
            "https" => ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
            _ => ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"],
        };
        let Some((variable, text)) = first_set(&variables) else { return Ok(None) };
        Ok(Some(Self { url: parse(text, variable)?, exceptions: NoProxy::from_string(exceptions) }))
    }

    /// Its address, which may hold a password.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The proxy for a client's builder.
    pub fn to_reqwest(&self) -> reqwest::Result<reqwest::Proxy> {
        let proxy = reqwest::Proxy::all(self.url.clone()).map_err(reqwest::Error::without_url)?;
        Ok(proxy.no_proxy(self.exceptions.clone()))
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("host", &self.url.host_str()).finish_non_exhaustive()
    }
}

/// Whether the way to `target` has TLS on any leg.
pub fn uses_tls(target: &Url, proxy: Option<&Proxy>) -> bool {
    target.scheme() == "https" || proxy.is_some_and(|proxy| proxy.url.scheme() == "https")
}

/// A malformed address and a space for an error message, unless a key may be hiding in it.
pub fn quoted(text: &str) -> String {
    if text.is_empty() || text.contains(['@', '?']) {
        return String::new();
    }
    format!("`{}` ", excerpt(text, 200).escape_debug())
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

fn parse(text: &str, source: &str) -> Result<Url, String> {
    let text = text.trim();
    let scheme = if text.contains("://") { "" } else { "http://" };
    let is_usable = |url: &Url| {
        url.has_host() && ["http", "https", "socks5", "socks5h"].contains(&url.scheme())
    };
    Url::parse(&format!("{scheme}{text}")).ok().filter(is_usable).ok_or_else(|| {
        format!(
            "the proxy {}in {source} is not usable; write an http, https, socks5 or socks5h \
             address, such as `http://proxy.example.com:3128`",
            quoted(text)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(env: &Env, target: &str) -> Option<String> {
        let proxy = Proxy::choose(None, env, &Url::parse(target).unwrap()).unwrap();
        proxy.map(|proxy| proxy.url.to_string())
    }

    #[test]
    fn the_variable_for_the_scheme_wins() {
        let env = Env::empty().with("HTTPS_PROXY", "one:1").with("all_proxy", "socks5://two:2");
        assert_eq!(chosen(&env, "https://example.com").unwrap(), "http://one:1/");
        assert_eq!(chosen(&env, "http://example.com").unwrap(), "socks5://two:2");
        assert_eq!(chosen(&env.with("NO_PROXY", "a, *"), "https://example.com"), None);
    }

    #[test]
    fn loopback_is_never_proxied_by_a_variable() {
        let env = Env::empty().with("ALL_PROXY", "ftp://unusable");
        for host in ["localhost", "127.0.0.2:80", "[::1]", "0.0.0.0", "a.localhost"] {
            assert_eq!(chosen(&env, &format!("http://{host}")), None, "{host}");
        }
    }
}
