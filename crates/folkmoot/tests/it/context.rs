//! Pins, recall and compression.

use std::collections::HashSet;
use std::fs;

use folkmoot::event::Pin;
use folkmoot::mock::{Mock, MockReply, MockRequest};
use folkmoot::tool::{self, NoArguments};
use folkmoot::trace::{MemoryJournal, Trace};
use folkmoot::{
    Agent, Include, Message, ModelError, ModelErrorKind, Pool, Primitive, Request, Role, Runtime,
    Tool, Usage,
};
use serde_json::json;

use crate::{recording, replaying, results};

const WINDOW: u64 = 8_000;
const SPEC: &str = "SPEC: ids are u128, and no call may block.";

fn tokens(request: &Request<'_>, bytes_per_token: usize) -> u64 {
    let messages: usize = request.messages.iter().map(|message| message.byte_len() + 12).sum();
    ((request.system.len() + folkmoot::text::json_len(&request.tools) + messages) / bytes_per_token)
        as u64
}

/// Reads once a turn, and refuses what does not fit its window.
fn reader(bytes_per_token: usize) -> Mock {
    Mock::from_fn(move |request| {
        let (input, last) = (tokens(request, bytes_per_token), request.messages.last().unwrap());
        let reply = match last.role() {
            _ if input + request.max_output_tokens > WINDOW => {
                return ModelError::new(ModelErrorKind::ContextOverflow, "too long")
                    .with_status(400)
                    .into();
            }
            _ if request.system.starts_with("Summarise") => {
                format!("They read {} bytes.", last.byte_len()).into()
            }
            Role::User if last.text() == "Recall." => MockReply::call("recall", json!({"turn": 1})),
            Role::User if !request.tools.is_empty() => MockReply::call("read", json!({})),
            _ => "Noted.".into(),
        };
        reply.usage(Usage::new(input, 10))
    })
}

fn page(bytes: usize) -> String {
    format!("START {} END", "line ".repeat(bytes / 5))
}

fn read(bytes: usize) -> impl Tool {
    tool::from_fn("read", "Read a page.", move |_: NoArguments| async move { Ok(page(bytes)) })
        .safe_to_repeat()
}

async fn study(pool: Pool, turns: u32, page_bytes: usize) -> String {
    let student = pool
        .add(
            Agent::new("student")
                .tool(read(page_bytes))
                .cognition([Primitive::Pin, Primitive::Recall]),
        )
        .unwrap();
    student.pin(Pin::new(SPEC).label("spec")).await.unwrap();
    for turn in 1..=turns {
        student.send(format!("Read page {turn}.")).await.unwrap();
    }
    student.send("Recall.").await.unwrap();
    pool.add(Agent::new("other")).unwrap().send("Hello.").await.unwrap();
    let first = student.recall(1, Include::All).await.unwrap();
    pool.close().await.unwrap();
    first
}

fn is_summary(request: &MockRequest) -> bool {
    request.system.starts_with("Summarise")
}

#[tokio::test]
async fn in_500_turns_on_a_small_window_nothing_overflows_and_nothing_pinned_is_lost() {
    for page_bytes in [3_000, 20_000] {
        let (mock, journal) = (reader(4).context_window(WINDOW), MemoryJournal::new());
        let first = study(
            Runtime::new(mock.clone()).collaborate().tape(journal.tape()).open().unwrap(),
            500,
            page_bytes,
        )
        .await;
        assert_eq!(
            first,
            format!(
                "[user]\nRead page 1.\n[call read] {{}}\n[result read]\n{}\n[assistant]\nNoted.",
                page(page_bytes)
            )
        );
        assert!(
            !journal
                .records()
                .iter()
                .any(|record| matches!(record.event, folkmoot::Event::AttemptFailed(_)))
        );

        let requests = mock.requests();
        for request in &requests {
            assert_eq!(
                request.system.contains(SPEC),
                request.agent == "student" && !is_summary(request)
            );
            for pair in request.messages.windows(2) {
                assert!(
                    pair[0]
                        .tool_calls()
                        .map(|call| &call.id)
                        .eq(pair[1].tool_results().map(|result| &result.call_id))
                );
            }
            assert_eq!(request.messages[0].role(), Role::User);
        }
        let recalled = *results(&requests[requests.len() - 2]).last().unwrap();
        assert!(recalled == first || (page_bytes > WINDOW as usize && recalled.contains("cut to")));

        let summaries: Vec<_> =
            requests.iter().filter(|it| is_summary(it)).map(|it| it.messages[0].text()).collect();
        assert!(
            !summaries.is_empty()
                && summaries.iter().collect::<HashSet<_>>().len() == summaries.len()
        );
        let stable = requests
            .windows(2)
            .filter(|pair| pair[1].messages.starts_with(&pair[0].messages))
            .count();
        eprintln!(
            "{page_bytes} bytes: {stable} of {} requests extend the one before; {} summaries",
            requests.len(),
            summaries.len()
        );
        assert!(stable * 10 >= requests.len() * 9);

        study(
            Runtime::builder().build().collaborate().tape(journal.replay()).open().unwrap(),
            500,
            page_bytes,
        )
        .await;
    }
}

#[tokio::test]
async fn nothing_overflows_even_where_every_byte_is_a_token() {
    let (mock, journal) = (reader(1).context_window(WINDOW), MemoryJournal::new());
    study(Runtime::new(mock).collaborate().tape(journal.tape()).open().unwrap(), 60, 20_000).await;
    assert!(
        !journal
            .records()
            .iter()
            .any(|record| matches!(record.event, folkmoot::Event::AttemptFailed(_)))
    );
}

#[tokio::test]
async fn a_window_that_is_learnt_from_a_refusal_is_kept_to_from_then_on() {
    let mock = reader(4);
    let pool = Runtime::new(mock.clone()).collaborate().open().unwrap();
    let session = pool.add(Agent::new("a").tool(read(6_000)).max_output_tokens(100)).unwrap();
    for _ in 0..40 {
        assert_eq!(session.send("Read.").await.unwrap().text(), "Noted.");
    }
    assert_eq!(mock.requests().iter().filter(|request| !is_summary(request)).count(), 81);

    let error = session.send("word ".repeat(20_000)).await.unwrap_err();
    assert!(error.to_string().starts_with("too long"));
}

#[tokio::test]
async fn a_refusal_that_compression_cannot_mend_does_not_shrink_the_window() {
    let too_long = ModelError::new(ModelErrorKind::ContextOverflow, "too long").with_status(400);
    let mock = Mock::new()
        .script("a", [too_long.into(), MockReply::text("one"), "two".into(), "three".into()]);
    let pool = Runtime::new(mock.clone()).collaborate().open().unwrap();
    let session = pool.add(Agent::new("a")).unwrap();
    session.send("Hi.").await.unwrap_err();
    for expected in ["one", "two", "three"] {
        assert_eq!(session.send("word ".repeat(200)).await.unwrap().text(), expected);
    }
    assert!(!mock.requests().iter().any(is_summary));
}

#[tokio::test]
async fn a_resume_computes_no_summary_again_and_the_trace_shows_the_pins() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run");
    let (before, after) = (reader(4).context_window(WINDOW), reader(4).context_window(WINDOW));
    study(
        Runtime::new(before.clone()).collaborate().tape(recording(&path)).open().unwrap(),
        80,
        3_000,
    )
    .await;
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, &text[..text.rfind("\"compressed\"").unwrap()]).unwrap();

    let trace = Trace::open(&path).unwrap();
    study(
        Runtime::new(after.clone()).collaborate().tape(trace.resume().unwrap()).open().unwrap(),
        80,
        3_000,
    )
    .await;
    assert!(before.requests().iter().any(is_summary) && !after.requests().iter().any(is_summary));
    study(replaying(&path), 80, 3_000).await;

    let sent = before
        .requests()
        .into_iter()
        .find(|it| it.messages.last() == Some(&Message::user("Read page 70.")))
        .unwrap();
    let prompt = trace
        .prompts("student", 70)
        .unwrap()
        .into_iter()
        .find(|prompt| !prompt.pins.is_empty())
        .unwrap();
    assert_eq!(
        (Pin::append_to(&prompt.system, &prompt.pins), prompt.messages),
        (sent.system, sent.messages)
    );
}

#[tokio::test]
async fn pins_are_deduplicated_expire_and_are_refused_past_their_share() {
    let pin = |arguments| MockReply::call("pin", arguments);
    let script = [
        pin(json!({"content": "keep"})).and_call("pin", json!({"content": "keep", "label": "k"})),
        pin(json!({"content": "brief", "until_turn": 1}))
            .and_call("pin", json!({"content": "x".repeat(3_000)})),
        "one".into(),
        MockReply::call("unpin", json!({"id": 1})).and_call("unpin", json!({"id": 2})),
        "two".into(),
    ];
    let mock = Mock::new().context_window(WINDOW).script("a", script);
    let pool = Runtime::new(mock.clone()).collaborate().open().unwrap();
    let session =
        pool.add(Agent::new("a").cognition([Primitive::Pin]).pin_budget_fraction(0.1)).unwrap();
    session.send("1").await.unwrap();
    session.send("2").await.unwrap();

    let requests = mock.requests();
    let systems: Vec<_> = requests.iter().map(|request| request.system.as_str()).collect();
    assert_eq!(
        systems,
        ["", "[pin 1: k]\nkeep", "[pin 1: k]\nkeep\n\n[pin 2]\nbrief", "[pin 1: k]\nkeep", ""]
    );
    assert!(
        results(&requests[2])[3]
            .contains("needs about 1,000 tokens, and pins already take 4 of the 800")
    );
    assert_eq!(results(&requests[4]).last(), Some(&"there is no pin 2; the pins are []"));
}

#[tokio::test]
async fn the_agents_list_goes_before_the_pools_and_that_before_the_runtimes() {
    let mock = Mock::new();
    let runtime = Runtime::builder().model(mock.clone()).cognition([Primitive::Recall]).build();
    let (plain, pinning) = (
        runtime.collaborate().open().unwrap(),
        runtime.collaborate().cognition([Primitive::Pin]).open().unwrap(),
    );
    for (pool, agent) in [
        (&plain, Agent::new("a")),
        (&pinning, Agent::new("a")),
        (&pinning, Agent::new("b").cognition([])),
    ] {
        pool.add(agent).unwrap().send("hi").await.unwrap();
    }
    let names = |request: &MockRequest| {
        request.tools.iter().map(|tool| tool.name.clone()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(mock.requests().iter().map(names).collect::<Vec<_>>(), ["recall", "pin unpin", ""]);

    let clash =
        || Agent::new("c").tool(tool::from_fn("unpin", "", |_: NoArguments| async { Ok(()) }));
    assert!(
        pinning
            .add(clash())
            .unwrap_err()
            .to_string()
            .contains("`unpin`, a name that its cognition takes")
    );
    plain.add(clash()).unwrap();
}
