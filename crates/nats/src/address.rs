//! A list of server URLs, and the login that may be written into them.

use std::fmt;

use async_nats::ServerAddr;
use folkmoot_core::{BackendError, Secret};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::failed;

/// Servers without their login, so that neither we nor the client can print it.
#[derive(Debug)]
pub(crate) struct Servers {
    addresses: Vec<ServerAddr>,
    pub login: Option<UrlLogin>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum UrlLogin {
    Token(Secret),
    User(String, Secret),
}

impl Servers {
    /// Reads URLs that are separated by commas or white space.
    pub(crate) fn parse(urls: &str) -> Result<Self, BackendError> {
        // No part of the text is quoted: in a malformed URL, anything may be the password.
        let refuse = |problem: &str| {
            failed(format!(
                "FOLKMOOT_NATS_URL {problem}; write nats://HOST:4222 or tls://HOST:4222, with \
                 commas between servers and any `,`, `/`, `?` or `#` of a password percent-encoded"
            ))
        };
        let mut servers = Self { addresses: Vec::new(), login: None };
        let urls = urls.split(|c: char| c == ',' || c.is_whitespace());
        for text in urls.filter(|text| !text.is_empty()) {
            let url = match text.contains("://") {
                true => Url::parse(text),
                // This is how the rest of a password with a comma in it looks.
                false if text.contains('@') && !servers.addresses.is_empty() => {
                    return Err(refuse("has a login without a scheme before it"));
                }
                false => Url::parse(&format!("nats://{text}")),
            };
            let url = url.map_err(|error| refuse(&format!("is malformed ({error})")))?;
            if !matches!(url.scheme(), "nats" | "tls") {
                return Err(refuse("has a scheme other than nats:// and tls://"));
            }
            let has_more = url.path().len() > 1 || url.query().or(url.fragment()).is_some();
            let Some(host) = url.host_str().filter(|_| !has_more) else {
                return Err(refuse("is not just a host and a port"));
            };
            let address = format!("{}://{host}:{}", url.scheme(), url.port().unwrap_or(4222));
            servers.addresses.push(address.parse().map_err(|_| refuse("is malformed"))?);
            if let Some(login) = UrlLogin::of(&url) {
                if servers.login.as_ref().is_some_and(|first| *first != login) {
                    return Err(failed("the servers in FOLKMOOT_NATS_URL must share one login"));
                }
                servers.login = Some(login);
            }
        }
        if servers.addresses.is_empty() { Err(refuse("names no server")) } else { Ok(servers) }
    }

    pub(crate) fn addresses(&self) -> &[ServerAddr] {
        &self.addresses
    }

    pub(crate) fn ask_for_tls(&self) -> bool {
        self.addresses.iter().any(ServerAddr::tls_required)
    }
}

impl fmt::Display for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let urls: Vec<_> = self.addresses.iter().map(ServerAddr::as_url_str).collect();
        f.write_str(&urls.join(","))
    }
}

impl UrlLogin {
    fn of(url: &Url) -> Option<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        match (url.username(), url.password()) {
            ("", None) => None,
            (token, None) => Some(Self::Token(Secret::new(decode(token)))),
            (user, Some(password)) => Some(Self::User(decode(user), Secret::new(decode(password)))),
        }
    }

    pub(crate) fn secret(&self) -> &Secret {
        match self {
            Self::Token(secret) | Self::User(_, secret) => secret,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn urls_are_read_as_other_clients_read_them() {
        let servers = Servers::parse("a, nats://u:p%2F%40@b:1/ ,tls://[::1],").unwrap();
        assert_eq!(servers.to_string(), "nats://a:4222,nats://b:1,tls://[::1]:4222");
        assert_eq!(servers.login, Some(UrlLogin::User("u".into(), Secret::new("p/@"))));
        assert!(servers.ask_for_tls());
        let token = Servers::parse("t0ken@a").unwrap().login;
        assert_eq!(token, Some(UrlLogin::Token(Secret::new("t0ken"))));
    }

    #[test]
    fn what_is_not_a_list_of_servers_is_refused() {
        for urls in [",", "http://a", "nats://", "nats://a:x", "a/b", "nats://x@a,nats://y@b"] {
            let error = Servers::parse(urls).unwrap_err().to_string();
            assert!(error.contains("FOLKMOOT_NATS_URL"), "{urls}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_password_is_never_shown(before in "[1a,/?#:% ]{0,3}", after in "[1a,/?#:%@ ]{0,3}") {
            let shown = match Servers::parse(&format!("nats://u:{before}hunter{after}@host")) {
                Ok(servers) => format!("{servers} {servers:?}"),
                Err(error) => error.to_string(),
            };
            prop_assert!(!shown.contains("hunter"), "{}", shown);
        }
    }
}
