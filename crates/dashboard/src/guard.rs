//! Who may talk to the server, and what a browser may do with its answers.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use folkmoot::Secret;
use folkmoot::app::{AppError, short_digest};
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

use crate::caller::Caller;
use crate::problem::Problem;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub(crate) struct Guard {
    token: String,
    is_loopback: bool,
    admitted: Admitted,
}

/// Who is let in beside the dashboard's own page.
#[derive(Debug, Clone, Default)]
pub(crate) struct Admitted {
    pub(crate) api_tokens: Vec<Secret>,
    pub(crate) hosts: Vec<String>,
}

impl Guard {
    pub(crate) fn new(bound: IpAddr, admitted: Admitted) -> Result<Self, AppError> {
        let is_token = |it: &Secret| {
            !it.expose().is_empty() && it.expose().bytes().all(|it| it.is_ascii_graphic())
        };
        if !admitted.api_tokens.iter().all(is_token) {
            return Err(AppError::BadInput(
                "an API token is one word of ASCII; `openssl rand -hex 32` makes one".into(),
            ));
        }
        let is_host = |name: &&String| {
            name.parse::<Authority>().is_ok_and(|it| it.host() == *name && !name.contains('*'))
        };
        if let Some(name) = admitted.hosts.iter().find(|name| !is_host(name)) {
            return Err(AppError::BadInput(format!(
                "`{name}` is not a host's name; write one such as agents.example.com, with no scheme or port"
            )));
        }
        let mut bytes = [0; 16];
        SystemRandom::new().fill(&mut bytes).map_err(|_| {
            AppError::System("the system gives no random numbers for a token".into())
        })?;
        let token = format!("{:032x}", u128::from_le_bytes(bytes));
        Ok(Self { token, is_loopback: bound.is_loopback(), admitted })
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    /// Any other name could be one that a foreign site has pointed at this machine. The port is
    /// free, so that a tunnel works.
    fn is_own_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().trim_start_matches('[').trim_end_matches(']');
        let is_own = match name.parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || !self.is_loopback,
            Err(_) => name.eq_ignore_ascii_case("localhost"),
        };
        let is_allowed =
            self.admitted.hosts.iter().any(|it| it.eq_ignore_ascii_case(authority.host()));
        (is_own || is_allowed) && !host.contains('@')
    }

    pub(crate) fn has_api_tokens(&self) -> bool {
        !self.admitted.api_tokens.is_empty()
    }

    fn caller(&self, token: &str) -> Option<Caller> {
        let is = |known: &str| bool::from(token.as_bytes().ct_eq(known.as_bytes()));
        let client =
            || Caller::Client(short_digest(&format!("folkmoot owner {token}"))[..16].to_owned());
        let is_client = self.admitted.api_tokens.iter().any(|it| is(it.expose()));
        is(&self.token).then_some(Caller::Operator).or_else(|| is_client.then(client))
    }
}

pub(crate) async fn require_own_site(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let text = |name| headers.get(name).map(|it| it.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    let is_same_origin = |origin: &str| matches!(origin.split_once("://"), Some(("http" | "https", it)) if it == host);
    let refuse = |message| Problem::forbidden(message).into_response();
    let mut response = if !guard.is_own_host(host) {
        refuse(
            "the Host is not this server's; use the address that `folkmoot serve` printed, or give it `--allow-host`",
        )
    } else if !text(header::ORIGIN).is_none_or(is_same_origin) {
        refuse("the request comes from another site; only the dashboard's own page may send it")
    } else {
        next.run(request).await
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(crate) async fn require_token(
    State(guard): State<Arc<Guard>>,
    mut request: Request,
    next: Next,
) -> Response {
    let in_header = request.headers().get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
    });
    // For `EventSource`, which cannot set a header.
    let in_query = || request.uri().query()?.split('&').find_map(|it| it.strip_prefix("token="));
    let given = in_header.or_else(in_query).unwrap_or_default();
    if let Some(caller) = guard.caller(given) {
        request.extensions_mut().insert(caller);
        return next.run(request).await;
    }
    let problem = Problem::new(
        StatusCode::UNAUTHORIZED,
        "the token is missing or is an earlier server's; use an API token, or the one that `folkmoot serve` printed",
    ).code("invalid_api_key");
    ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_ours_and_an_address_only_beyond_loopback() {
        let guard = |bound: &str| Guard::new(bound.parse().unwrap(), Admitted::default()).unwrap();
        for (host, on_loopback, on_any) in [
            ("127.0.0.1:7878", true, true),
            ("LOCALHOST:1", true, true),
            ("[::1]:7878", true, true),
            ("192.0.2.7:7878", false, true),
            ("localhost.example", false, false),
            ("127.0.0.1.example", false, false),
            ("example@localhost", false, false),
            ("", false, false),
        ] {
            assert_eq!(guard("127.0.0.1").is_own_host(host), on_loopback, "{host}");
            assert_eq!(guard("0.0.0.0").is_own_host(host), on_any, "{host}");
        }
    }
}
