//! Who may talk to the server, and what a browser may do with its answers.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use folkmoot::app::AppError;
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

use crate::problem::Problem;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub(crate) struct Guard {
    token: String,
    is_loopback: bool,
}

impl Guard {
    pub(crate) fn new(bound: IpAddr) -> Result<Self, AppError> {
        let mut bytes = [0; 16];
        SystemRandom::new().fill(&mut bytes).map_err(|_| {
            AppError::System("the system gives no random numbers for a token".into())
        })?;
        let token = format!("{:032x}", u128::from_le_bytes(bytes));
        Ok(Self { token, is_loopback: bound.is_loopback() })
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
        is_own && !host.contains('@')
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
    let is_same_origin = |origin: &str| origin.strip_prefix("http://") == Some(host);
    let refuse = |message| Problem::new(StatusCode::FORBIDDEN, message).into_response();
    let mut response = if !guard.is_own_host(host) {
        refuse("the Host is not this server's; use the address that `folkmoot serve` printed")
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
    request: Request,
    next: Next,
) -> Response {
    let in_header = request.headers().get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
    });
    // For `EventSource`, which cannot set a header.
    let in_query = || request.uri().query()?.split('&').find_map(|it| it.strip_prefix("token="));
    let given = in_header.or_else(in_query).unwrap_or_default();
    if given.as_bytes().ct_eq(guard.token.as_bytes()).into() {
        return next.run(request).await;
    }
    let problem = Problem::new(
        StatusCode::UNAUTHORIZED,
        "the token is missing or is an earlier server's; use the one that `folkmoot serve` printed",
    );
    ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_ours_and_an_address_only_beyond_loopback() {
        let guard = |bound: &str| Guard::new(bound.parse().unwrap()).unwrap();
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
