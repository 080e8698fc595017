use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::receiver::Receiver;
use crate::{export, run, telemetry, to};

#[test]
fn a_receiver_that_never_answers_holds_up_neither_the_run_nor_the_end() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let env = to(&format!("http://{}", silent.local_addr().unwrap()));
    let telemetry = telemetry(&env.with("OTEL_EXPORTER_OTLP_TIMEOUT", "0"));
    run(&telemetry);
    let loss = telemetry.shutdown_within(Duration::from_millis(50)).unwrap_err().to_string();
    assert!(loss.contains("no answer within 50ms"), "{loss}");
}

#[test]
fn a_refusal_is_reported_without_the_key() {
    let receiver = Receiver::start(401, None);
    let url = receiver.url.replace("://", "://me:sk-123@") + "/sk-123";
    let loss = export(&to(&url)).unwrap().to_string();
    assert!(
        loss.contains(&receiver.url) && loss.contains("401") && !loss.contains("sk-"),
        "{loss}"
    );
    assert!(!format!("{:?}", telemetry(&to(&url))).contains("sk-"));
}

#[tokio::test]
async fn it_starts_and_stops_on_an_async_thread() {
    let receiver = Receiver::start(200, None);
    let telemetry = telemetry(&to(&receiver.url));
    std::thread::scope(|scope| scope.spawn(|| run(&telemetry)).join().unwrap());
    assert_eq!(telemetry.shutdown_within(crate::PATIENCE), Ok(()));
    assert!(!receiver.batches().is_empty());
}

#[test]
fn https_works_with_a_trusted_certificate_only() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[allow(deprecated, reason = "it is the provider that the exporter uses")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ServerConfig::builder_with_provider(ring).with_safe_default_protocol_versions();
    let tls = tls
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into());
    let receiver = Receiver::start(200, Some(Arc::new(tls.unwrap())));

    let loss = export(&to(&receiver.url)).unwrap().to_string();
    assert!(loss.contains("certificate") && receiver.requests().is_empty(), "{loss}");

    let pem = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&pem, format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n"))).unwrap();
    let env =
        to(&receiver.url).with("OTEL_EXPORTER_OTLP_CERTIFICATE", pem.path().to_str().unwrap());
    assert_eq!(export(&env), None);
    assert!(!receiver.batches().is_empty());
}
