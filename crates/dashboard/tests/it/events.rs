use std::io::BufRead;

use folkmoot::Outcome;
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::stage::{self, STALLING};

/// The name, id and data of each event after `last_id`. Nothing is read until it is asked for.
fn events(
    rig: &Rig,
    route: &str,
    last_id: u64,
) -> impl Iterator<Item = (String, Option<u64>, Value)> + use<> {
    let headers = [rig.own_headers(), vec![format!("last-event-id: {last_id}")]].concat();
    let (status, response) = rig.raw("GET", &format!("/api/v1/{route}/events"), &headers, "");
    assert_eq!(status, 200);
    let (mut name, mut id, mut data) = (String::new(), None, None);
    response.lines().map(Result::unwrap).filter_map(move |line| {
        match line.split_once(": ") {
            Some(("event", text)) => name = text.to_owned(),
            Some(("id", text)) => id = text.parse().ok(),
            Some(("data", text)) => data = serde_json::from_str(text).ok(),
            _ => return Some((name.clone(), id.take(), data.take()?)),
        }
        None
    })
}

#[test]
fn a_stream_that_keeps_dropping_has_no_gap_or_repeat() {
    let rig = Rig::new();
    let pool = stage::program(&rig, "long");
    stage::chatter(&rig, &pool, 2);
    let route = format!("runs/{}", pool.run_id());
    let mut seen = vec![];
    let mut read_on = |count| {
        let events = events(&rig, &route, seen.last().copied().unwrap_or(0));
        seen.extend(events.filter_map(|(_, id, _)| id).take(count));
    };
    for count in 1..40 {
        (0..count).for_each(|_| pool.note("tick", json!(count)));
        read_on(count);
    }
    rig.runtime.block_on(pool.close()).unwrap();
    read_on(usize::MAX);
    let last = rig.get(&route)["seq"].as_u64().unwrap();
    assert_eq!(seen, (1..=last).collect::<Vec<_>>());
    let after_the_last: Vec<_> = events(&rig, &route, last).collect();
    assert_eq!(after_the_last, [("end".to_owned(), None, json!({"state": "completed"}))]);
}

#[test]
fn a_run_ends_while_a_client_reads_nothing() {
    let rig = Rig::new();
    let pool = stage::program(&rig, "loud");
    stage::chatter(&rig, &pool, 1);
    let route = format!("runs/{}", pool.run_id());
    let unread = events(&rig, &route, 0);
    // Far more than the sockets' buffers hold.
    (0..2_000).for_each(|_| pool.note("noise", json!("x".repeat(10_000))));
    rig.runtime.block_on(pool.finish(Outcome::completed("Done."))).unwrap();
    assert_eq!(unread.filter(|(_, _, data)| data["kind"] == "noise").count(), 2_000);
}

#[test]
fn a_reply_is_streamed_as_it_stands() {
    let rig = Rig::new();
    let route = rig.start(STALLING, "Go");
    let is_whole = |data: &Value| data["text"].to_string().contains("**red**, and on on");
    let (name, id, data) = events(&rig, &route, 0).find(|(_, _, data)| is_whole(data)).unwrap();
    assert_eq!((name.as_str(), id, &data["agent"]), ("text", None, &json!("poet")));
    assert_eq!(data["text"].as_str().unwrap().matches("Roses").count(), 1);
    assert_eq!(data["markdown"][0]["children"][1], json!({"tag": "strong", "children": ["red"]}));
}
