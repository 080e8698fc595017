//! Lost answers, lost connections and servers that are not there.

use folkmoot_core::backend::{Backend, Change};
use folkmoot_nats::NatsBackend;
use folkmoot_testkit::{NatsServer, Relay};
use futures::StreamExt;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{MAIL, connect, contents, to_reader};

/// How a message with headers begins in NATS's protocol. Every write has some, and no read has.
const WRITE: &str = "HPUB ";

/// One back end behind a relay, and one beside it.
async fn pair() -> Option<(NatsServer, Relay, NatsBackend, NatsBackend)> {
    let server = NatsServer::start()?;
    let relay = Relay::to(server.address());
    let far = connect(format!("nats://{}", relay.address())).await;
    let near = connect(server.url()).await;
    Some((server, relay, far, near))
}

/// Runs `write` so that it arrives and its answer is lost, and `meanwhile` before it is sent again.
async fn unanswered<T>(relay: &Relay, write: impl Future<Output = T>, meanwhile: impl Future) -> T {
    relay.drop_answers_from(WRITE);
    let repair = async {
        meanwhile.await;
        relay.cut();
        relay.mend();
    };
    tokio::join!(write, repair).0
}

async fn wait_for_row(backend: &NatsBackend, value: Option<u64>) -> Option<u64> {
    loop {
        let row = backend.get("f", "n").await.unwrap();
        if row.as_ref().and_then(|row| row.value.as_u64()) == value {
            return row.map(|row| row.revision);
        }
    }
}

#[tokio::test]
async fn a_write_whose_answer_was_lost_is_found_to_have_happened() {
    let Some((_server, relay, far, near)) = pair().await else { return };
    let (one, two) = (json!(1), json!(2));
    let made =
        unanswered(&relay, far.put("f", "n", None, &one), wait_for_row(&near, Some(1))).await;
    let made = made.unwrap();
    assert_eq!(made, wait_for_row(&near, Some(1)).await);

    let put = unanswered(&relay, far.put("f", "n", made, &two), wait_for_row(&near, Some(2))).await;
    let remove = far.remove("f", "n", put.unwrap().unwrap());
    assert!(unanswered(&relay, remove, wait_for_row(&near, None)).await.unwrap());
}

#[tokio::test]
async fn a_row_that_was_made_unheard_and_then_removed_is_not_made_again() {
    let Some((_server, relay, far, near)) = pair().await else { return };
    let remove = async {
        let revision = wait_for_row(&near, Some(1)).await.unwrap();
        assert!(near.remove("f", "n", revision).await.unwrap());
    };
    let error = unanswered(&relay, far.put("f", "n", None, &json!(1)), remove).await.unwrap_err();
    assert!(error.to_string().contains("may or may not have been applied"), "{error}");
    assert_eq!(near.get("f", "n").await.unwrap(), None);
}

#[tokio::test]
async fn a_removed_row_is_made_again_though_the_answer_is_lost() {
    let Some((_server, relay, far, near)) = pair().await else { return };
    let first = near.put("f", "n", None, &json!(1)).await.unwrap();
    assert!(near.remove("f", "n", first.unwrap()).await.unwrap());
    let made = unanswered(&relay, far.put("f", "n", None, &json!(2)), relay.dropped()).await;
    assert_eq!(made.unwrap(), wait_for_row(&near, Some(2)).await);
}

#[tokio::test]
async fn a_row_that_was_written_twice_before_is_a_plain_conflict() {
    let Some((_server, relay, far, near)) = pair().await else { return };
    let first = near.put("f", "n", None, &json!(1)).await.unwrap();
    near.put("f", "n", first, &json!(2)).await.unwrap();
    relay.drop_answers_from(WRITE);
    assert_eq!(far.put("f", "n", None, &json!(3)).await.unwrap(), None);
}

#[tokio::test]
async fn a_message_whose_answer_was_lost_is_stored_once() {
    let Some((server, relay, far, near)) = pair().await else { return };
    let (sender, reader) = (far.channel("s"), near.channel("s"));
    sender.register("reader");
    sender.history().await.unwrap();
    let arrival = async { reader.readable("reader").await.unwrap() };
    unanswered(&relay, sender.send(to_reader("a", "once")), arrival).await.unwrap();
    assert_eq!(contents(&reader.receive("reader").await.unwrap()), ["once"]);
    assert_eq!(server.stream(MAIL)["state"]["messages"], 1);
}

#[tokio::test]
async fn watchers_and_readers_learn_of_what_came_while_they_were_away() {
    let Some((_server, relay, far, near)) = pair().await else { return };
    let mut changes = far.watch("f").await.unwrap();
    let reader = far.channel("s");
    reader.register("reader");
    reader.history().await.unwrap();
    let away = async {
        relay.drop_answers();
        near.put("f", "missed", None, &json!(0)).await.unwrap();
        near.channel("s").send(to_reader("a", "missed")).await.unwrap();
        relay.cut();
        relay.mend();
    };
    tokio::join!(reader.readable("reader"), away).0.unwrap();
    assert_eq!(contents(&reader.receive("reader").await.unwrap()), ["missed"]);
    // The announcement is usually lost with the connection, but may outrun the cut.
    let told = changes.next().await.unwrap();
    assert!([Change::Unknown, Change::Row("missed".into())].contains(&told), "{told:?}");

    near.put("f", "later", None, &json!(0)).await.unwrap();
    while changes.next().await.unwrap() != Change::Row("later".into()) {}
}

#[tokio::test]
async fn a_server_that_is_killed_gives_an_error_and_comes_back_with_everything() {
    let Some(mut server) = NatsServer::start() else { return };
    let backend = connect(server.url()).await;
    let kept = backend.put("f", "kept", None, &json!(1)).await.unwrap();
    let removed = backend.put("f", "removed", None, &json!(1)).await.unwrap();
    backend.remove("f", "removed", removed.unwrap()).await.unwrap();
    let channel = backend.channel("s");
    channel.register("reader");
    channel.send(to_reader("a", "kept")).await.unwrap();

    server.kill();
    let error = backend.get("f", "kept").await.unwrap_err().to_string();
    assert!(error.contains(&format!("NATS at {} cannot be reached", server.url())), "{error}");
    let error = NatsBackend::builder(server.url()).connect().await.unwrap_err().to_string();
    assert!(error.contains("check FOLKMOOT_NATS_URL, and that the server runs"), "{error}");
    assert!(backend.put("f", "never", None, &json!(1)).await.is_err());

    server.restart();
    while backend.get("f", "kept").await.is_err() {}
    assert_eq!(backend.names("f").await.unwrap(), ["kept"]);
    assert!(backend.put("f", "kept", kept, &json!(2)).await.unwrap() > kept);
    assert_eq!(contents(&channel.receive("reader").await.unwrap()), ["kept"]);
}

#[tokio::test]
async fn a_listener_that_says_nothing_is_given_up() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = listener.local_addr().unwrap().to_string();
    let error = NatsBackend::builder(&url).connect().await.unwrap_err().to_string();
    assert!(
        error.contains(&format!("cannot connect to NATS at nats://{url}: timed out")),
        "{error}"
    );
}

#[tokio::test]
async fn a_server_without_jetstream_is_named_as_such() {
    let Some(server) = NatsServer::with_config("jetstream: disabled") else { return };
    let error = NatsBackend::builder(server.url()).connect().await.unwrap_err().to_string();
    assert!(error.contains("JetStream") && error.contains("-js"), "{error}");
}
