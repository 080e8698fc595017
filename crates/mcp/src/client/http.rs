//! Streamable HTTP as a transport.

use std::collections::HashMap;
use std::error::Error;

use folkmoot_core::text::excerpt;
use folkmoot_core::{Env, Secret};
use folkmoot_tls::address::{Proxy, uses_tls};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig as Config;

use super::events::EventClient;
use super::inbox::Inbox;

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
    inbox: Inbox,
) -> Result<StreamableHttpClientTransport<EventClient>, Box<dyn Error + Send + Sync>> {
    let proxy = Proxy::choose(None, env, url)?;
    let uses_tls = uses_tls(url, proxy.as_ref());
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
        builder = builder.proxy(proxy.to_reqwest()?);
    }
    let config = Config::with_uri(url.as_str()).custom_headers(header_map(headers)?);
    Ok(StreamableHttpClientTransport::with_client(
        EventClient { client: builder.build()?, inbox },
        config,
    ))
}
