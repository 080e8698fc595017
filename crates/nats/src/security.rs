//! Logins and certificates, as options of the client.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_nats::ConnectOptions;
use folkmoot_core::{BackendError, Secret};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};

use crate::address::{Servers, UrlLogin};
use crate::failed;

/// A file, or what would be in it.
#[derive(Debug, Clone)]
pub(crate) enum Source {
    File(PathBuf),
    Text(Secret),
}

impl Source {
    /// Content that was given for a path must be known as such, or an error would print it.
    pub(crate) fn of(value: &str) -> Self {
        let is_seed = value.starts_with('S')
            && value.len() > 40
            && value.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
        match is_seed || value.contains("---BEGIN") {
            true => Self::Text(Secret::new(value)),
            false => Self::File(value.into()),
        }
    }

    async fn read(&self, setting: &str) -> Result<String, BackendError> {
        let text = match self {
            Self::Text(text) => text.expose().to_owned(),
            Self::File(path) => tokio::fs::read_to_string(path).await.map_err(|error| {
                failed(format!("cannot read {}, which {setting} names: {error}", path.display()))
            })?,
        };
        // The client's parser wants a line break after the last line.
        Ok(format!("{}\n", text.trim_start_matches('\u{feff}').trim()))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Security {
    pub credentials: Option<Source>,
    pub nkey: Option<Source>,
    pub token: Option<Secret>,
    pub user: Option<(String, Secret)>,
    pub authority: Option<Source>,
    pub certificate: Option<(Source, Source)>,
    pub tls_first: bool,
}

impl Security {
    pub(crate) async fn options(&self, servers: &Servers) -> Result<ConnectOptions, BackendError> {
        let mut options = self.login(servers).await?;
        let has_certificates = self.authority.is_some() || self.certificate.is_some();
        if has_certificates || self.tls_first || servers.ask_for_tls() {
            options = options.require_tls(true).tls_client_config(self.tls().await?);
        }
        Ok(if self.tls_first { options.tls_first() } else { options })
    }

    async fn login(&self, servers: &Servers) -> Result<ConnectOptions, BackendError> {
        let mut options = ConnectOptions::new();
        // As in NATS's own clients, a login in the URL comes before one beside it.
        let (token, user) = match &servers.login {
            Some(UrlLogin::Token(token)) => (Some(token), None),
            Some(UrlLogin::User(user, password)) => (None, Some((user, password))),
            None => (self.token.as_ref(), self.user.as_ref().map(|(user, word)| (user, word))),
        };
        if let Some(token) = token {
            options = options.token(token.expose().to_owned());
        }
        if let Some((user, password)) = user {
            options = options.user_and_password(user.clone(), password.expose().to_owned());
        }
        if let Some(nkey) = &self.nkey {
            let text = nkey.read("FOLKMOOT_NATS_NKEY").await?;
            let seed = text.lines().map(str::trim).find(|line| line.starts_with("SU"));
            let seed = seed.ok_or_else(|| {
                failed("FOLKMOOT_NATS_NKEY holds no user's seed, which starts with `SU`")
            })?;
            options = options.nkey(seed.to_owned());
        }
        if let Some(credentials) = &self.credentials {
            let text = credentials.read("FOLKMOOT_NATS_CREDS").await?;
            options = options.credentials(&text).map_err(|_| {
                failed(
                    "FOLKMOOT_NATS_CREDS holds no user JWT and seed; `nsc generate creds` writes \
                     such a file",
                )
            })?;
        }
        Ok(options)
    }

    async fn tls(&self) -> Result<ClientConfig, BackendError> {
        let mut config = match &self.authority {
            Some(authority) => {
                let mut roots = RootCertStore::empty();
                for certificate in certificates(authority, "FOLKMOOT_NATS_CA").await? {
                    roots.add(certificate).map_err(unusable("FOLKMOOT_NATS_CA"))?;
                }
                folkmoot_tls::config_with_roots(roots)
            }
            None => tokio::task::spawn_blocking(|| folkmoot_tls::config(true))
                .await
                .map_err(unusable("the system's store of certificates"))?,
        }
        .map_err(unusable("the system's store of certificates"))?;
        config.alpn_protocols.clear();

        if let Some((certificate, key)) = &self.certificate {
            let chain = certificates(certificate, "FOLKMOOT_NATS_CERT").await?;
            let key = key.read("FOLKMOOT_NATS_KEY").await?;
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
                .map_err(|_| failed("FOLKMOOT_NATS_KEY holds no unencrypted key in PEM form"))?;
            let identity = CertifiedKey::from_der(chain, key, config.crypto_provider())
                .map_err(unusable("FOLKMOOT_NATS_KEY with FOLKMOOT_NATS_CERT"))?;
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        }
        Ok(config)
    }

    pub(crate) fn secrets(&self) -> Vec<Secret> {
        let key = self.certificate.as_ref().map(|(_, key)| key);
        let sources = [self.credentials.as_ref(), self.nkey.as_ref(), key];
        let texts = sources.into_iter().flatten().filter_map(|source| match source {
            Source::Text(text) => Some(text),
            Source::File(_) => None,
        });
        let password = self.user.as_ref().map(|(_, password)| password);
        texts.chain(&self.token).chain(password).cloned().collect()
    }
}

async fn certificates(
    source: &Source,
    setting: &str,
) -> Result<Vec<CertificateDer<'static>>, BackendError> {
    let text = source.read(setting).await?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| failed(format!("{setting} holds no certificate in PEM form")))
}

fn unusable<E: fmt::Display>(what: &str) -> impl FnOnce(E) -> BackendError {
    move |error| failed(format!("cannot use {what} for TLS: {error}"))
}
