//! What lies on the server: namespaces, formats, parts and limits.

use folkmoot_core::backend::Backend;
use folkmoot_nats::NatsBackend;
use folkmoot_testkit::NatsServer;
use serde_json::json;

use crate::{MAIL, PARTS, connect, contents, to_reader};

fn parts(server: &NatsServer) -> u64 {
    server.stream(PARTS)["state"]["messages"].as_u64().unwrap()
}

#[tokio::test]
async fn namespaces_share_nothing() {
    let Some(server) = NatsServer::start() else { return };
    let open = |name| NatsBackend::builder(server.url()).namespace(name).connect();
    let (ours, theirs) = (open("a").await.unwrap(), open("a_b").await.unwrap());
    assert_eq!(ours.location(), format!("{} (namespace a)", server.url()));
    ours.put("f", "n", None, &json!(1)).await.unwrap();
    let channel = ours.channel("s");
    channel.register("reader");
    channel.send(to_reader("a", "hi")).await.unwrap();

    assert!(theirs.names("f").await.unwrap().is_empty());
    assert!(theirs.channel("s").history().await.unwrap().is_empty());
    assert!(theirs.channel("s").receive("reader").await.is_err());
    for bad in ["", "a.b", "*", &"x".repeat(65)] {
        let error = open(bad).await.unwrap_err().to_string();
        assert!(error.contains("FOLKMOOT_NATS_NAMESPACE must be"), "{error}");
    }
}

#[tokio::test]
async fn a_stream_of_another_format_or_owner_is_refused() {
    let Some(server) = NatsServer::start() else { return };
    for (name, description, advice) in
        [("new", "folkmoot format 2", "upgrade folkmoot"), ("other", "", "is not folkmoot's")]
    {
        let stream = format!("folkmoot_mail_{name}");
        let config = json!({ "name": stream, "description": description }).to_string();
        while server.request(&format!("$JS.API.STREAM.CREATE.{stream}"), &config).is_none() {}
        let error = NatsBackend::builder(server.url()).namespace(name).connect().await.unwrap_err();
        assert!(error.to_string().contains(advice), "{error}");
    }
}

#[tokio::test]
async fn parts_fit_a_small_payload_limit_and_go_with_their_owner() {
    let Some(server) = NatsServer::with_config("max_payload: 4096") else { return };
    let backend = connect(server.url()).await;
    let large = |letter: &str| json!(letter.repeat(35_000));

    let first = backend.put("f", "n", None, &large("a")).await.unwrap();
    assert_eq!(parts(&server), 10);
    let second = backend.put("f", "n", first, &large("b")).await.unwrap();
    assert_eq!(backend.put("f", "n", None, &large("c")).await.unwrap(), None);
    assert_eq!(backend.get("f", "n").await.unwrap().unwrap().value, large("b"));
    assert_eq!(parts(&server), 10);
    assert!(backend.remove("f", "n", second.unwrap()).await.unwrap());
    assert_eq!(parts(&server), 0);

    let channel = backend.channel("s");
    channel.register("reader");
    for size in (3_400..3_700).step_by(7).chain([50_000]) {
        channel.send(to_reader("a", "x".repeat(size))).await.unwrap();
        assert_eq!(contents(&channel.receive("reader").await.unwrap()), ["x".repeat(size)]);
    }
    backend.remove_channel("s").await.unwrap();
    assert_eq!(parts(&server), 0);
    assert_eq!(server.stream(MAIL)["state"]["messages"], 0);
}

#[tokio::test]
async fn parts_that_a_dead_writer_left_are_swept_once_they_are_old() {
    let Some(server) = NatsServer::start() else { return };
    let backend = connect(server.url()).await;
    for id in ["1000-old", "99999999999-recent"] {
        let subject = format!("folkmoot.default.parts.row.f.dead.{id}.0");
        while server.request(&subject, "part").is_none() {}
    }
    backend.put("f", "n", None, &json!("x".repeat(300_000))).await.unwrap();
    assert_eq!(parts(&server), 2 + 1);
}

#[tokio::test]
async fn a_damaged_message_blocks_nothing() {
    let Some(server) = NatsServer::start() else { return };
    let channel = connect(server.url()).await.channel("s");
    channel.register("reader");
    channel.send(to_reader("a", "before")).await.unwrap();
    while server.request("folkmoot.default.mail.s.to.reader", "{not json").is_none() {}
    channel.send(to_reader("a", "after")).await.unwrap();
    assert_eq!(contents(&channel.receive("reader").await.unwrap()), ["before", "after"]);
}

#[tokio::test]
async fn a_backlog_of_many_batches_is_read_whole() {
    let Some(server) = NatsServer::start() else { return };
    let backend = connect(server.url()).await;
    let channel = backend.channel("s");
    channel.register("reader");
    let sent: Vec<_> = (0..60).map(|n| n.to_string().repeat(120_000)).collect();
    let sent: Vec<_> = sent.into_iter().chain((0..5_000).map(|n| n.to_string())).collect();
    for text in &sent {
        channel.send(to_reader("a", text)).await.unwrap();
    }
    assert!(contents(&channel.receive("reader").await.unwrap()) == sent);
}

#[tokio::test]
async fn a_full_server_refuses_and_keeps_what_it_has() {
    let limited = "accounts { app { jetstream { max_file: 1MB }, users: [{ user: u }] } }\n\
                   no_auth_user: u";
    let Some(server) = NatsServer::with_config(limited) else { return };
    let backend = connect(server.url()).await;
    let revision = backend.put("f", "n", None, &json!("kept")).await.unwrap();
    let error = backend.put("f", "n", revision, &json!("x".repeat(3 << 20))).await.unwrap_err();
    assert!(error.to_string().contains("give JetStream more storage"), "{error}");
    assert_eq!(backend.get("f", "n").await.unwrap().unwrap().value, "kept");
    assert_eq!(parts(&server), 0);
}

#[tokio::test]
async fn a_long_listing_leaves_out_what_was_removed() {
    let Some(server) = NatsServer::start() else { return };
    let (writer, reader) = (connect(server.url()).await, connect(server.url()).await);
    let mut kept = Vec::new();
    for number in 100..400 {
        let name = number.to_string();
        let revision = writer.put("f", &name, None, &json!(0)).await.unwrap().unwrap();
        match number % 3 {
            0 => kept.push(name),
            _ => assert!(writer.remove("f", &name, revision).await.unwrap()),
        }
        if number % 100 == 99 {
            assert_eq!(reader.names("f").await.unwrap(), kept);
        }
    }
}

#[tokio::test]
async fn messages_that_shared_a_write_are_acknowledged_one_by_one() {
    let Some(server) = NatsServer::start() else { return };
    let backend = connect(server.url()).await;
    let channel = backend.channel("s");
    channel.register("reader");
    channel.receive("reader").await.unwrap();
    let texts: Vec<String> = (0..600).map(|number| format!("line\n{number}")).collect();
    let sends = texts.iter().map(|text| channel.send(to_reader("writer", text)));
    futures::future::try_join_all(sends).await.unwrap();

    let all = channel.receive("reader").await.unwrap();
    assert_eq!(contents(&all), texts);
    let (done, open): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| it.content().ends_with(['0', '9']));
    channel.acknowledge("reader", &done).await.unwrap();
    assert_eq!(backend.channel("s").receive("reader").await.unwrap(), open);
}
