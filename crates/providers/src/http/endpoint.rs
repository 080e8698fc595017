//! Where requests go.

use std::fmt;

use folkmoot_core::Secret;
use folkmoot_tls::address::{is_loopback, quoted};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::{Api, NamedProvider, named_providers};

const OPENAI_HOST: &str = "api.openai.com";

/// A base address that ends in the API's version, or in a gateway's own path. It prints without
/// its login and query, which may hold keys.
#[derive(Clone)]
pub(super) struct Endpoint(Url);

impl Endpoint {
    /// Reads a base URL as people write it. An error completes "the base URL …".
    pub(super) fn parse(text: &str, api: Api) -> Result<Self, String> {
        let text = text.trim();
        let has_scheme = text.contains("://");
        let url = if has_scheme { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let invalid = |problem: &dyn fmt::Display| {
            let example = "`https://example.com/v1` or `http://127.0.0.1:8080`";
            format!("{}is not usable ({problem}); write one such as {example}", quoted(text))
        };
        let mut url = url.map_err(|error| invalid(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid(&"it must start with http:// or https://"));
        }
        if !has_scheme
            && (text.starts_with('/') || matches!(url.host_str(), Some("http" | "https")))
        {
            return Err(invalid(&"it must start with http://, https:// or a host"));
        }
        if !has_scheme && !is_loopback(&url) {
            url = Url::parse(&format!("https://{text}")).map_err(|error| invalid(&error))?;
        }
        url.set_fragment(None);

        let segments = url.path().split('/').filter(|segment| !segment.is_empty());
        let path: String = segments.flat_map(|segment| ["/", segment]).collect();
        // People paste the address of the call itself.
        let routes = ["/chat/completions", "/responses", "/messages", "/models"];
        let pasted = routes.iter().find_map(|route| path.strip_suffix(route));
        let mut endpoint = Self(url);
        let usual = endpoint.vendor().filter(|vendor| vendor.api == api).and_then(usual_url);
        let path = match (pasted, &usual) {
            (Some(base), _) => base,
            _ if !path.is_empty() => &path,
            (None, Some(usual)) => usual.path(),
            (None, None) => version(api),
        };
        endpoint.0.set_path(path);
        Ok(endpoint)
    }

    /// Reads the value of a provider's base-URL variable as that provider's own programs do.
    pub(super) fn parse_variable(text: &str, named: &NamedProvider) -> Result<Self, String> {
        if named.is_self_hosted() && !text.contains("://") {
            let mut endpoint = Self::parse(&format!("http://{text}"), named.api)?;
            if endpoint.0.port().is_none() && !text.ends_with(":80") {
                let _ = endpoint.0.set_port(usual_url(named).and_then(|url| url.port()));
            }
            return Ok(endpoint);
        }
        let mut endpoint = Self::parse(text, named.api)?;
        let path = endpoint.0.path();
        let has_version = path.rsplit('/').next().is_some_and(|last| last.starts_with("v1"));
        if matches!(named.api, Api::Anthropic | Api::Gemini) && !has_version {
            let path = format!("{}{}", path.trim_end_matches('/'), version(named.api));
            endpoint.0.set_path(&path);
        }
        Ok(endpoint)
    }

    /// The address of one call. Each segment is escaped, so a model's name cannot leave the path.
    pub(super) fn join(&self, route: &Route) -> Self {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(&route.segments);
        }
        if let Some((name, value)) = route.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        Self(url)
    }

    pub(super) fn url(&self) -> &Url {
        &self.0
    }

    pub(super) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    /// The hosted provider whose own server this is.
    pub(super) fn vendor(&self) -> Option<&'static NamedProvider> {
        let mut hosted = named_providers().iter().filter(|named| !named.is_self_hosted());
        let host = if self.is_openai() { OPENAI_HOST } else { self.host() };
        hosted.find(|named| named.base_url.split('/').nth(2) == Some(host))
    }

    pub(super) fn is_openai(&self) -> bool {
        self.host()
            .strip_suffix(OPENAI_HOST)
            .is_some_and(|region| region.is_empty() || region.ends_with('.'))
    }

    pub(super) fn is_azure(&self) -> bool {
        let domains =
            [".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com"];
        domains.iter().any(|domain| self.host().ends_with(domain))
    }

    /// It goes by the path, which a gateway in front of Vertex AI keeps.
    pub(super) fn is_vertex(&self) -> bool {
        self.0.path().contains("/publishers/")
    }

    /// Whether the address itself chooses a region, for which the vendor charges more.
    pub(super) fn is_regional(&self) -> bool {
        let path = self.0.path();
        (self.is_openai() && self.host() != OPENAI_HOST)
            || (path.ends_with("/publishers/anthropic") && !path.contains("/locations/global/"))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&without_secrets(&self.0))
    }
}

/// What a dialect adds to the base address.
pub(super) struct Route {
    pub segments: Vec<String>,
    pub query: Option<(&'static str, &'static str)>,
}

impl Route {
    pub(super) fn to(segments: &[&str]) -> Self {
        Self { segments: segments.iter().map(|&segment| segment.to_owned()).collect(), query: None }
    }
}

fn version(api: Api) -> &'static str {
    if api == Api::Gemini { "/v1beta" } else { "/v1" }
}

fn usual_url(named: &NamedProvider) -> Option<Url> {
    Url::parse(named.base_url).ok()
}

pub(super) fn without_secrets(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let host = url.host_str().unwrap_or_default();
    format!("{}://{host}{port}{}", url.scheme(), url.path().trim_end_matches('/'))
}

/// The password or lone user name of `url`, and the query values that are named like keys.
pub(super) fn secrets_in(url: &Url) -> Vec<Secret> {
    let login = url.password().unwrap_or(url.username());
    let mut secrets = vec![Secret::new(login)];
    secrets.push(Secret::new(percent_decode_str(login).decode_utf8_lossy()));
    for (name, value) in url.query_pairs() {
        let name = name.to_ascii_lowercase();
        let words = ["key", "token", "secret", "sig", "pass", "auth", "code"];
        if words.iter().any(|word| name.contains(word)) {
            secrets.push(Secret::new(value));
        }
    }
    secrets
}
