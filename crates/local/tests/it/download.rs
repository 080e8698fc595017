//! Downloads and the cache.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use folkmoot_core::{Env, ModelError, ModelErrorKind, Provider, Reply};
use folkmoot_local::{LocalProvider, Progress};

use crate::hub::{COMMIT, Hub, Mishap, sha256};
use crate::toy::{self, WEIGHTS};
use crate::{assert_says, greet};

const PATIENCE: Duration = Duration::from_secs(120);

/// With a new provider, as another process would.
async fn run(env: &Env, name: &str) -> Result<Reply, ModelError> {
    greet(&*LocalProvider::new(env).model(name)?).await
}

fn weights() -> Vec<u8> {
    toy::files(1).remove(WEIGHTS).unwrap()
}

fn cached(hub: &Hub, path: &str) -> PathBuf {
    hub.home.path().join("hub/models--lab--toy").join(path)
}

fn partial(hub: &Hub) -> PathBuf {
    cached(hub, &format!("blobs/{}.incomplete", sha256(&weights())))
}

#[tokio::test]
async fn a_download_fills_the_standard_cache_and_is_not_made_again() {
    let hub = Hub::serve(toy::files(1)).await;
    let events = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&events);
    let provider = LocalProvider::new(&hub.env()).on_progress(move |e| log.lock().unwrap().push(e));
    let first = greet(&*provider.model("lab/toy").unwrap()).await.unwrap();

    let size = weights().len() as u64;
    assert!(events.lock().unwrap().ends_with(&[
        Progress::Downloading { file: WEIGHTS.into(), done: 0, total: Some(size) },
        Progress::Downloading { file: WEIGHTS.into(), done: size, total: Some(size) },
        Progress::Loading { model: "lab/toy".into() },
        Progress::Ready,
    ]));
    assert_eq!(std::fs::read_to_string(cached(&hub, "refs/main")).unwrap(), COMMIT);
    #[cfg(unix)]
    assert_eq!(
        cached(&hub, &format!("snapshots/{COMMIT}/{WEIGHTS}")).read_link().unwrap(),
        PathBuf::from(format!("../../blobs/{}", sha256(&weights())))
    );

    let seen = std::mem::take(&mut hub.state().seen);
    assert_eq!(seen.iter().filter(|seen| seen.path.contains("/main/")).count(), 1);
    for name in ["lab/toy", "lab/toy@main", &format!("lab/toy@{COMMIT}")] {
        assert_eq!(run(&hub.env(), name).await.unwrap(), first);
    }
    assert!(hub.state().seen.is_empty());
}

#[tokio::test]
async fn shards_a_separate_template_and_a_revision_with_slashes_are_fetched() {
    let mut files = toy::files(3);
    files.insert("chat_template.jinja".into(), b"abcdefg".into());
    let hub = Hub::serve(files).await;
    let reply = run(&hub.env(), "lab/toy@refs/pr/1").await.unwrap();
    assert_eq!(reply.usage.unwrap().input_tokens, 7);
    assert_eq!(hub.transfers(), [0, 0, 0]);
    assert_eq!(hub.state().seen[0].path, "/lab/toy/resolve/refs%2Fpr%2F1/config.json");
}

#[tokio::test]
async fn offline_uses_the_cache_and_sends_nothing() {
    let hub = Hub::serve(toy::files(1)).await;
    let offline = hub.env().with("HF_HUB_OFFLINE", "True");
    assert_says(
        &run(&offline, "lab/toy").await.unwrap_err(),
        &["not in the cache", "HF_HUB_OFFLINE"],
    );
    assert!(hub.state().seen.is_empty());
    let online = run(&hub.env().with("HF_HUB_OFFLINE", "0"), "lab/toy").await.unwrap();
    assert_eq!(run(&offline, "lab/toy").await.unwrap(), online);
}

#[tokio::test]
async fn a_transfer_that_breaks_off_goes_on_from_there() {
    for second in [None, Some(Mishap::IgnoresTheRange)] {
        let hub = Hub::serve(toy::files(1)).await;
        hub.state().mishaps = second.into_iter().chain([Mishap::BreaksOffHalfway]).collect();
        run(&hub.env(), "lab/toy").await.unwrap();
        assert_eq!(hub.transfers(), [0, weights().len() / 2]);
    }
}

#[tokio::test]
async fn a_transfer_that_keeps_breaking_off_is_given_up() {
    let hub = Hub::serve(toy::files(1)).await;
    hub.state().mishaps = vec![Mishap::BreaksOffHalfway; 5];
    assert_says(&run(&hub.env(), "lab/toy").await.unwrap_err(), &["broke off", "run this again"]);
    run(&hub.env(), "lab/toy").await.unwrap();
}

#[tokio::test]
async fn dropping_the_call_stops_the_download_and_the_next_resumes_it() {
    let hub = Hub::serve(toy::files(1)).await;
    hub.state().mishaps = vec![Mishap::StallsHalfway];
    let model = LocalProvider::new(&hub.env()).model("lab/toy").unwrap();
    let (half, partial) = (weights().len() / 2, partial(&hub));
    let half_has_arrived = async {
        while !partial.metadata().is_ok_and(|file| file.len() == half as u64) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        outcome = greet(&*model) => panic!("a stalled download ended: {outcome:?}"),
        arrived = tokio::time::timeout(PATIENCE, half_has_arrived) => arrived.unwrap(),
    }
    tokio::time::timeout(PATIENCE / 2, hub.stalled_client_left.notified()).await.unwrap();
    greet(&*model).await.unwrap();
    assert_eq!(hub.transfers(), [0, half]);
}

#[tokio::test]
async fn a_damaged_download_is_named_and_not_kept() {
    for mishap in [Mishap::FlipsAByte, Mishap::NeverEnds] {
        let hub = Hub::serve(toy::files(1)).await;
        hub.state().mishaps = vec![mishap];
        assert_says(&run(&hub.env(), "lab/toy").await.unwrap_err(), &[WEIGHTS, "damaged"]);
        run(&hub.env(), "lab/toy").await.unwrap();
        assert_eq!(hub.transfers(), [0, 0]);
    }
}

#[tokio::test]
async fn whatever_a_crash_left_behind_does_no_harm() {
    let size = weights().len();
    for (left, transfers) in [(vec![0; 9], vec![9, 0]), (weights(), vec![size])] {
        let hub = Hub::serve(toy::files(1)).await;
        std::fs::create_dir_all(cached(&hub, "blobs")).unwrap();
        std::fs::write(partial(&hub), left).unwrap();
        run(&hub.env(), "lab/toy").await.unwrap();
        assert_eq!(hub.transfers(), transfers);
    }
}

#[tokio::test]
async fn concurrent_downloads_fetch_a_file_once() {
    let hub = Hub::serve(toy::files(1)).await;
    let env = hub.env();
    futures::future::try_join_all((0..4).map(|_| run(&env, "lab/toy"))).await.unwrap();
    assert_eq!(hub.transfers(), [0]);
}

#[tokio::test]
async fn the_token_goes_to_the_hub_and_not_to_its_storage() {
    let hub = Hub::serve(toy::files(1)).await;
    run(&hub.env().with("HF_TOKEN", "hf_example\n"), "lab/toy").await.unwrap();
    for seen in &hub.state().seen {
        let expected = (!seen.path.starts_with("/large/")).then_some("Bearer hf_example");
        assert_eq!(seen.authorization.as_deref(), expected, "{seen:?}");
    }
}

#[tokio::test]
async fn the_default_model_must_be_the_pinned_bytes() {
    let hub = Hub::serve(toy::files(1)).await;
    assert_says(&run(&hub.env(), "default").await.unwrap_err(), &["config.json", "damaged"]);
    assert!(hub.state().seen[0].path.contains("/a10cc1512eabd3dde888204e902eca88bddb4951/"));
}

#[tokio::test]
async fn another_architecture_is_refused_before_its_weights_are_fetched() {
    let mut files = toy::files(1);
    toy::edit(&mut files, "config.json", "llama", "gpt2");
    let hub = Hub::serve(files).await;
    assert_says(&run(&hub.env(), "lab/toy").await.unwrap_err(), &["gpt2", "Llama-family"]);
    assert!(hub.transfers().is_empty());
}

#[tokio::test]
async fn each_refusal_names_its_cause_and_the_next_step() {
    use ModelErrorKind::{Auth, InvalidReply, NotFound, RateLimited, Server};
    let hub = Hub::serve(toy::files(1)).await;
    for (status, code, token, kind, phrase) in [
        (401, Some("GatedRepo"), "", Auth, "gated. Accept its terms"),
        (403, Some("GatedRepo"), "hf_example", Auth, "account of HF_TOKEN"),
        (401, None, "hf_example", Auth, "refused the token"),
        (401, None, "", NotFound, "has no model lab/toy"),
        (404, Some("RepoNotFound"), "hf_example", NotFound, "has no model lab/toy"),
        (404, Some("RevisionNotFound"), "", NotFound, "no branch"),
        (404, Some("EntryNotFound"), "", NotFound, "local/lab/toy/FILE.gguf"),
        (429, None, "", RateLimited, "Wait"),
        (503, None, "", Server, "Try again"),
        (200, None, "", InvalidReply, "Check HF_ENDPOINT"),
    ] {
        hub.state().refusal = Some((status, code));
        let error = run(&hub.env().with("HF_TOKEN", token), "lab/toy").await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_says(&error, &[phrase]);
        assert!(!error.message().contains("hf_example"));
    }
}

#[tokio::test]
async fn an_unreachable_hub_and_an_unwritable_cache_are_named() {
    let hub = Hub::serve(toy::files(1)).await;
    // Bound but not listening, so the port is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = format!("http://me:password@{}", closed.local_addr().unwrap());
    let error = run(&hub.env().with("HF_ENDPOINT", endpoint), "lab/toy").await.unwrap_err();
    assert_says(&error, &["cannot reach http://127.0.0.1:", "Check the network"]);

    std::fs::write(hub.home.path().join("hub"), "a file").unwrap();
    assert_says(&run(&hub.env(), "lab/toy").await.unwrap_err(), &["cannot write", "HF_HOME"]);
}
