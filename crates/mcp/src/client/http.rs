//! Streamable HTTP as a transport.

use std::collections::HashMap;
use std::error::Error;
use std::net::IpAddr;

use folkmoot_core::text::excerpt;
use folkmoot_core::{Env, Secret};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, NoProxy, Proxy, Url};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig as Config;

const MAX_REDIRECTS: usize = 5;

pub(super) fn header_map(
    headers: &[(String, Secret)],
) -> Result<HashMap<HeaderName, HeaderValue>, String> {
    let parse = |(name, value): &(String, Secret)| {
        // A malformed name may be a whole header line, key and all.
        let shown = name.split([':', '=']).next().unwrap_or_default();
        let shown = excerpt(shown, 40).escape_debug().to_string();
        let name = HeaderName::try_from(name.trim()).map_err(|_| {
            format!("the header `{shown}` has a malformed name; write one such as `Authorization`")
        })?;
        let mut value = HeaderValue::try_from(value.expose()).map_err(|_| {
            format!("the value of header `{shown}` has a control character in it; copy it again")
        })?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    headers.iter().map(parse).collect()
}

/// Safe to cancel.
pub(super) async fn transport(
    url: &Url,
    headers: &[(String, Secret)],
    env: &Env,
) -> Result<StreamableHttpClientTransport<Client>, Box<dyn Error + Send + Sync>> {
    let proxy = proxy(url, env)?;
    let uses_tls = url.scheme() == "https" || proxy.is_some();
    // Reading the system's roots blocks.
    let tls = tokio::task::spawn_blocking(move || folkmoot_tls::config(uses_tls)).await??;
    let origin = url.origin();
    // Servers often redirect `/mcp` to `/mcp/`. Going further would carry the headers along.
    let redirects = Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.error("it redirects in a circle or to another host; give its final address")
        }
    });
    let mut builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(redirects)
        .user_agent(concat!("folkmoot/", env!("CARGO_PKG_VERSION")))
        .no_proxy();
    if let Some(proxy) = proxy {
        builder = builder.proxy(proxy);
    }
    let config = Config::with_uri(url.as_str()).custom_headers(header_map(headers)?);
    Ok(StreamableHttpClientTransport::with_client(builder.build()?, config))
}

/// The proxy that the standard variables name for `url`.
fn proxy(url: &Url, env: &Env) -> Result<Option<Proxy>, String> {
    let variable = |name: &str| env.get(name).or_else(|| env.get(&name.to_ascii_uppercase()));
    let exceptions = variable("no_proxy").unwrap_or_default();
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_loopback || exceptions.split(',').any(|host| host.trim() == "*") {
        return Ok(None);
    }
    let names = [format!("{}_proxy", url.scheme()), "all_proxy".to_owned()];
    let found = names.iter().find_map(|name| Some((name, variable(name)?)));
    let Some((name, address)) = found else { return Ok(None) };
    let proxy = Proxy::all(address).map_err(|_| {
        format!("the proxy in `{name}` is not usable; write one such as `http://example.com:3128`")
    })?;
    Ok(Some(proxy.no_proxy(NoProxy::from_string(exceptions))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_for_the_scheme_is_used_but_not_for_loopback() {
        let env = Env::empty().with("HTTPS_PROXY", "proxy.example.com:3128");
        let is_proxied = |url, env: &Env| proxy(&Url::parse(url).unwrap(), env).unwrap().is_some();
        assert!(is_proxied("https://example.com/mcp", &env));
        for url in ["http://example.com", "https://localhost", "https://[::1]:8000"] {
            assert!(!is_proxied(url, &env), "{url}");
        }
        assert!(!is_proxied("https://example.com", &env.with("no_proxy", "*")));
    }
}
