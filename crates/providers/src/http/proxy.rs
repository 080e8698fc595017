//! Which proxy a provider's requests go through.

use folkmoot_core::Env;
use reqwest::{NoProxy, Url};

use super::endpoint::{is_loopback, quoted};

/// A proxy, and the hosts that it is not used for.
pub(super) struct Proxy {
    pub url: Url,
    exceptions: Option<NoProxy>,
}

impl Proxy {
    /// The proxy that was set, or else the one that the standard variables name for `target`.
    pub(super) fn choose(
        set: Option<&str>,
        env: &Env,
        target: &Url,
    ) -> Result<Option<Self>, String> {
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

    pub(super) fn to_reqwest(&self) -> reqwest::Result<reqwest::Proxy> {
        Ok(reqwest::Proxy::all(self.url.clone())?.no_proxy(self.exceptions.clone()))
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
