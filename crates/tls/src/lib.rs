//! The TLS set-up of folkmoot's HTTP clients.
//!
//! It is plumbing for the other folkmoot crates, and follows the versions of rustls and reqwest.
//! It names its cryptography outright, which leaves the process-wide default to the program.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "http")]
pub mod address;

use std::sync::Arc;

pub use rustls::Error;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

/// A client that trusts the system's roots if `uses_tls`, and otherwise nobody.
///
/// Reading those roots blocks, and costs more than the rest of a plain HTTP request.
pub fn config(uses_tls: bool) -> Result<ClientConfig, Error> {
    build((!uses_tls).then(RootCertStore::empty))
}

/// A client that trusts `roots` alone.
pub fn config_with_roots(roots: RootCertStore) -> Result<ClientConfig, Error> {
    build(Some(roots))
}

fn build(roots: Option<RootCertStore>) -> Result<ClientConfig, Error> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(ring).with_safe_default_protocol_versions()?;
    let builder = match roots {
        Some(roots) => builder.with_root_certificates(roots),
        None => builder.with_platform_verifier()?,
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// What to do about a handshake that failed for `cause`, which is the text of the error.
pub fn advice(cause: &str) -> &'static str {
    if cause.contains("CaUsedAsEndEntity") {
        "The server presents an authority's certificate, which is what a plain `openssl req -x509` \
         makes. It needs a server certificate: add `-addext basicConstraints=critical,CA:FALSE \
         -addext subjectAltName=DNS:HOST`, with `IP:ADDRESS` for an address."
    } else if cause.contains("not valid for") || cause.contains("NotValidForName") {
        "The certificate must list this host under `subjectAltName`; a common name alone does not count."
    } else if cause.contains("UnsupportedCertVersion") {
        "The server needs a version 3 certificate, with this host under `subjectAltName`."
    } else {
        "Check that the server speaks https, and that the system trusts its certificate."
    }
}
