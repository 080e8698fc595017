//! Logins and TLS.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use folkmoot_core::backend::Backend;
use folkmoot_core::{Env, Secret};
use folkmoot_nats::{NatsBackend, secrets};
use folkmoot_testkit::NatsServer;
use nkeys::KeyPair;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa};
use serde_json::{Value, json};
use tempfile::TempDir;

fn env(url: &str, settings: &[(&str, &str)]) -> Env {
    let settings = settings.iter().map(|(name, value)| (format!("FOLKMOOT_NATS_{name}"), *value));
    settings.collect::<Env>().with("FOLKMOOT_NATS_URL", url)
}

/// Logs in and uses the server, and gives all that the back end shows of itself.
async fn works(url: &str, settings: &[(&str, &str)]) -> String {
    let backend = NatsBackend::from_env(&env(url, settings)).await.unwrap().unwrap();
    let revision = backend.put("f", "n", None, &json!(1)).await.unwrap().unwrap();
    assert!(backend.remove("f", "n", revision).await.unwrap());
    format!("{backend:?} {}", backend.location())
}

async fn refused(url: &str, settings: &[(&str, &str)], advice: &str) {
    let error = NatsBackend::from_env(&env(url, settings)).await.unwrap_err().to_string();
    assert!(error.contains(advice) && !error.contains("hunter"), "{error}");
}

fn with_login(server: &NatsServer, login: &str) -> String {
    format!("nats://{login}@{}", server.address())
}

fn write(dir: &TempDir, name: &str, content: &str) -> String {
    let path = dir.path().join(name);
    fs::write(&path, content).unwrap();
    path.to_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_token_works_beside_the_url_and_in_it() {
    let Some(server) = NatsServer::with_config("authorization { token: hunter }") else { return };
    assert!(!works(&server.url(), &[("TOKEN", "hunter")]).await.contains("hunter"));
    assert!(!works(&with_login(&server, "hunter"), &[]).await.contains("hunter"));
    refused(&server.url(), &[], "FOLKMOOT_NATS_TOKEN").await;
    refused(&with_login(&server, "hunter2"), &[], "authorization violation").await;
}

#[tokio::test]
async fn a_password_works_beside_the_url_and_in_it() {
    let config = r#"authorization { user: ana, password: "hunter/@,é" }"#;
    let Some(server) = NatsServer::with_config(config) else { return };
    works(&server.url(), &[("USER", "ana"), ("PASSWORD", "hunter/@,é")]).await;
    let shown = works(&with_login(&server, "ana:hunter%2F%40%2Cé"), &[]).await;
    assert!(!shown.contains("hunter"));
    refused(&with_login(&server, "ana:hunter/@,é"), &[], "percent-encoded").await;
    refused(&server.url(), &[("USER", "ana"), ("PASSWORD", "hunter")], "FOLKMOOT_NATS_USER").await;
    refused(&server.url(), &[("USER", "ana")], "set FOLKMOOT_NATS_PASSWORD too").await;
}

#[tokio::test]
async fn the_documented_permissions_suffice_and_a_lack_of_them_is_named() {
    let config = r#"authorization { users: [
        { user: all, password: p, permissions: {
            publish: ["$JS.API.>", "$KV.>", "folkmoot.>"], subscribe: ["_INBOX.>", "folkmoot.>"] } },
        { user: few, password: p, permissions: { publish: ["other"] } },
    ] }"#;
    let Some(server) = NatsServer::with_config(config) else { return };
    works(&with_login(&server, "all:p"), &[]).await;
    refused(&with_login(&server, "few:p"), &[], "allow this user the subjects").await;
}

#[tokio::test]
async fn an_nkey_works_as_a_seed_and_as_a_file() {
    let (key, dir) = (KeyPair::new_user(), TempDir::new().unwrap());
    let config = format!("authorization {{ users: [{{ nkey: {} }}] }}", key.public_key());
    let Some(server) = NatsServer::with_config(&config) else { return };
    let (url, seed) = (server.url(), key.seed().unwrap());
    works(&url, &[("NKEY", &seed)]).await;
    works(&url, &[("NKEY", &write(&dir, "user.nk", &format!("\u{feff}{seed}\r\n")))]).await;
    refused(&url, &[("NKEY", &KeyPair::new_user().seed().unwrap())], "FOLKMOOT_NATS_NKEY").await;
    refused(&url, &[("NKEY", &write(&dir, "bad.nk", "hunter"))], "holds no user's seed").await;
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, claims: Value) -> String {
    let body = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": claims });
    let parts = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), body];
    let text = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{text}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(text.as_bytes()).unwrap()))
}

#[tokio::test]
async fn a_credentials_file_works_however_it_was_saved() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1, "disk_storage": -1 });
    let config = format!(
        "operator: {}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {1}: {}, {}: {} }}",
        jwt(&operator, &operator, json!({ "type": "operator", "version": 2 })),
        system.public_key(),
        jwt(&operator, &system, json!({ "type": "account", "version": 2 })),
        account.public_key(),
        jwt(&operator, &account, json!({ "type": "account", "version": 2, "limits": limits })),
    );
    let Some(server) = NatsServer::with_config(&config) else { return };
    let claims = json!({ "type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1 });
    let creds = format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------",
        jwt(&account, &user, claims),
        user.seed().unwrap(),
    );
    let (url, dir) = (server.url(), TempDir::new().unwrap());
    works(&url, &[("CREDS", &write(&dir, "unix.creds", &creds))]).await;
    works(&url, &[("CREDS", &write(&dir, "dos.creds", &creds.replace('\n', "\r\n")))]).await;
    works(&url, &[("CREDS", &creds)]).await;
    refused(&url, &[("CREDS", "---BEGIN hunter")], "holds no user JWT and seed").await;
    refused(&url, &[("CREDS", "absent.creds")], "cannot read absent.creds").await;
}

/// The paths of a new authority's certificate, and of a certificate and key for 127.0.0.1.
fn certificates(dir: &TempDir, name: &str) -> [String; 3] {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority =
        CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let leaf = leaf.signed_by(&key, &authority).unwrap();
    [("ca", authority.pem()), ("cert", leaf.pem()), ("key", key.serialize_pem())]
        .map(|(kind, pem)| write(dir, &format!("{name}-{kind}.pem"), &pem))
}

#[tokio::test]
async fn tls_checks_both_sides_and_is_never_dropped() {
    let dir = TempDir::new().unwrap();
    let [ca, cert, key] = certificates(&dir, "ours");
    let [other_ca, _, other_key] = certificates(&dir, "theirs");
    let tls = |more| format!("tls {{ cert_file: {cert:?}, key_file: {key:?}, {more} }}");
    let Some(server) = NatsServer::with_config(&tls("timeout: 30".to_owned())) else { return };
    let url = format!("tls://{}", server.address());
    works(&url, &[("CA", &ca)]).await;
    works(&server.url(), &[("CA", &fs::read_to_string(&ca).unwrap())]).await;
    refused(&url, &[("CA", &other_ca)], "FOLKMOOT_NATS_CA").await;
    refused(&url, &[], "FOLKMOOT_NATS_CA").await;
    refused(&server.url(), &[], "FOLKMOOT_NATS_CA").await;
    refused(&url, &[("CA", &key)], "holds no certificate").await;

    let mutual = tls(format!("timeout: 30, verify: true, ca_file: {ca:?}"));
    let url = NatsServer::with_config(&mutual).map(|server| (server.url(), server)).unwrap();
    works(&url.0, &[("CA", &ca), ("CERT", &cert), ("KEY", &key)]).await;
    refused(&url.0, &[("CA", &ca)], "FOLKMOOT_NATS_CERT").await;
    refused(&url.0, &[("CERT", &cert), ("KEY", &other_key)], "cannot use FOLKMOOT_NATS_KEY").await;

    let plain = NatsServer::start().unwrap();
    refused(&plain.url(), &[("CA", &ca)], "does not offer it").await;
}

#[tokio::test]
async fn tls_can_come_before_the_greeting() {
    let dir = TempDir::new().unwrap();
    let [ca, cert, key] = certificates(&dir, "ours");
    let config = format!(
        "tls {{ cert_file: {cert:?}, key_file: {key:?}, timeout: 30, handshake_first: true }}"
    );
    let Some(server) = NatsServer::with_config(&config) else { return };
    works(&server.url(), &[("CA", &ca), ("TLS_FIRST", "true")]).await;
}

#[tokio::test]
async fn credentials_reach_neither_debug_output_nor_a_tool() {
    let builder = NatsBackend::builder("nats://u:hunter@host").token(Secret::new("hunter"));
    assert!(!format!("{:?}", builder.user("u", Secret::new("hunter"))).contains("hunter"));

    let seed = KeyPair::new_user().seed().unwrap();
    let settings = [("TOKEN", "t"), ("PASSWORD", "p"), ("NKEY", &seed), ("NAMESPACE", "shop")];
    let env = env("nats://u:x@host", &settings);
    let left = env.without_keys(&secrets(&env));
    assert_eq!(left.iter().collect::<Vec<_>>(), [("FOLKMOOT_NATS_NAMESPACE", "shop")]);
    assert!(NatsBackend::from_env(&left).await.unwrap().is_none());
}
