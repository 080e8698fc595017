//! A conversation that is read from a journal is the one that was live when it was written.

use folkmoot::journal::Mode;
use folkmoot::mock::{Mock, MockReply};
use folkmoot::tool::{self, NoArguments};
use folkmoot::trace::MemoryJournal;
use folkmoot::{Agent, Event, Message, Primitive, Request, Runtime, Tape};
use serde_json::json;

/// Reads, pins, recalls, talks or answers, as the seed and the size of the request decide.
fn reply(seed: u64, request: &Request<'_>) -> MockReply {
    let bytes: usize = request.messages.iter().map(|it| it.text().len() + it.parts().len()).sum();
    let mut random = fastrand::Rng::with_seed(seed << 32 | (bytes + request.system.len()) as u64);
    match random.u8(..8) {
        _ if request.tools.is_empty() => MockReply::text("A summary."),
        0 | 1 => MockReply::call("read", json!({})).and_call("read", json!({})),
        2 => MockReply::call("pin", json!({"content": format!("Fact {}.", random.u8(..3))})),
        3 => MockReply::call("recall", json!({"turn": 1})),
        4 => MockReply::text("Words. ".repeat(random.usize(..400))),
        _ => MockReply::text(format!("{} [7]", "Well. ".repeat(random.usize(..300)))),
    }
}

/// Talks on `tape`, and gives each request that the model got.
async fn talk(seed: u64, tape: Tape) -> Vec<String> {
    let mock = Mock::from_fn(move |request| reply(seed, request)).context_window(3_000);
    let pool = Runtime::new(mock.clone()).collaborate().tape(tape).open().unwrap();
    let read =
        tool::from_fn("read", "Read.", |_: NoArguments| async { Ok("A line.\n".repeat(200)) });
    let agent = Agent::new("a").tool(read.safe_to_repeat()).max_output_tokens(700).max_steps(4);
    let session = pool.add(agent.cognition([Primitive::Pin, Primitive::Recall])).unwrap();
    let turns = async {
        for turn in 0..4 {
            let _ = session.send(format!("Turn {turn}.")).await;
            let _ = session.extract::<Vec<u8>>("A number.").await;
        }
    };
    pool.drive(turns).await;
    pool.close().await.unwrap();
    // The mock numbers its tool calls anew in each process.
    let words = |message: &Message| {
        let calls: Vec<_> = message.tool_calls().map(|it| (&it.name, &it.arguments)).collect();
        let results: Vec<_> = message.tool_results().map(|it| &it.content).collect();
        format!("{:?} {} {calls:?} {results:?}\n", message.role(), message.text())
    };
    let requests = mock.requests().into_iter();
    requests
        .map(|it| it.system.clone() + &it.messages.iter().map(words).collect::<String>())
        .collect()
}

#[tokio::test]
async fn from_every_prefix_of_a_journal_the_same_requests_follow() {
    let mut summaries = 0;
    for seed in 0..6 {
        let journal = MemoryJournal::new();
        let (unbroken, records) = (talk(seed, journal.tape()).await, journal.records());
        summaries += unbroken.iter().filter(|it| it.contains("A summary.")).count();
        for length in 1..records.len() {
            let prefix = records[..length].to_vec();
            let done =
                prefix.iter().filter(|it| matches!(it.event, Event::ModelReplied(_))).count();
            let resumed = talk(seed, Tape::new(Mode::Resume, prefix)).await;
            assert!(resumed == unbroken[done..], "seed {seed}, after {length} records");
        }
    }
    assert!(summaries > 0);
}
