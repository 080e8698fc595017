//! Teams, and a model that plays their members by their system prompts.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use folkmoot::approval::Question;
use folkmoot::tasks::{Hub, NewTask, Period, Renewal, Work};
use folkmoot::{Agent, Budget, Pool};
use folkmoot_testkit::{Answer, FakeRequest};
use serde_json::json;

use crate::rig::Rig;

pub(crate) const MARKUP: &str = "<img src=x onerror=alert(1)></script><b>bold</b>";

pub(crate) const PAIR: &str = r#"name = "pair"
pattern = "sequential"
[[agents]]
name = "writer"
system = "Write."
cognition = ["pin"]
[[agents]]
name = "editor"
system = "Shorten."
"#;

/// Its one member needs approval for a tool.
pub(crate) const CAREFUL: &str = r#"name = "careful"
pattern = "sequential"
[[agents]]
name = "clerk"
system = "Look it up."
tools = ["shared_get"]
ask_before = ["shared_get"]
"#;

pub(crate) const CURIOUS: &str = r#"name = "curious"
pattern = "sequential"
agents = [{ name = "planner", system = "Ask.", tools = ["ask_user"] }]
"#;

/// Its one member streams a reply that never ends.
pub(crate) const STALLING: &str = r#"name = "stalling"
pattern = "sequential"
agents = [{ name = "poet", model = "slow/poet" }]
"#;

pub(crate) const ROUTED: &str = r#"name = "support"
pattern = "router"
enforcement = "enforce"
[[agents]]
name = "triage"
role = "router"
system = "Route."
[[agents]]
name = "billing"
system = "Gossip."
tools = ["send_message"]
[[agents]]
name = "shipping"
"#;

const QUOTED: &str = "See [rel](src/main.rs) for 2*3*4.\n\n[2]: https://example.com/two";

/// A team of one member, whose system prompt is `role`.
pub(crate) fn solo(name: &str, role: &str, keys: &str) -> String {
    format!(
        "name = '{name}'\npattern = 'sequential'\n[[agents]]\nname = 'clerk'\nsystem = '{role}.'\n{keys}"
    )
}

/// Its greeter hands a refund over to a clerk, who needs approval for a tool.
pub(crate) const DESK: &str = r#"name = "desk"
pattern = "sequential"
agents = [
  { name = "greeter", system = "Greet.", handoffs = ["clerk"] },
  { name = "clerk", system = "Look it up.", tools = ["shared_get"], ask_before = ["shared_get"] },
]
"#;

/// It maps 45 items, and then has `vote.toml` vote.
pub(crate) const MAPPING: &str = r#"name = "mapping"
pattern = "sequential"
agents = [
  { name = "lister", system = "List.", output_schema = { type = "object", properties = { items = { type = "array", items = { type = "integer" } } }, required = ["items"] } },
  { name = "reader", system = "Shorten.", for_each = "/items" },
  { name = "jury", team = "teams/vote.toml" },
]
"#;

pub(crate) const VOTE: &str =
    "pattern = 'vote'\nsamples = 3\nagents = [{ name = 'juror', system = 'Guess.' }]";

/// Markup in its name, its member's name, a tool's result and the answer.
pub(crate) fn marked_up() -> String {
    format!(
        "name = '{MARKUP}'\npattern = 'sequential'\n\
         agents = [{{ name = '{MARKUP}', system = 'Mark up.', tools = ['shared_set', 'shared_get'] }}]"
    )
}

pub(crate) fn answer(request: &FakeRequest) -> Answer {
    let role = request.system.split('.').next().unwrap();
    let answer = match (role, request.after_tool) {
        ("Write", false) if request.tools.iter().any(|tool| tool == "pin") => {
            Answer::call("pin", json!({"content": "Ship on Friday", "label": "date"}))
        }
        ("Write", _) => Answer::text("A **long** draft."),
        ("Shorten", _) if request.model == "big" => Answer::text("Short. And sweet."),
        ("Shorten", _) => Answer::text("Short."),
        ("Look it up", false) => Answer::call("shared_get", json!({"key": "order"})),
        ("Twice", false) => Answer::call("shared_set", json!({"key": "first", "value": 1}))
            .and_call("shared_set", json!({"key": "second", "value": 2})),
        ("Quote", _) => Answer::text(QUOTED),
        ("Ramble", _) => Answer::text("word ".repeat(30_000) + "the end"),
        ("List", _) => Answer::text(json!({"items": Vec::from_iter(1..=45)}).to_string()),
        ("Greet", false) if request.last_user_text.contains("refund") => {
            Answer::call("handoff", json!({"agent": "clerk", "reason": "It is about money."}))
        }
        ("Greet", _) => Answer::text(format!(
            "Hello. I have {} files.",
            request.transcript.matches("The file").count()
        )),
        ("Add", _) => Answer::text(if request.last_user_text.contains('1') { "2" } else { "4" }),
        ("Guess", _) => Answer::text("2"),
        ("Ask", false) => Answer::call("ask_user", json!({"question": "Which day?"})),
        ("Busy", false) => (0..69)
            .fold(Answer::call("shared_get", json!({"key": "k"})), |answer, _| {
                answer.and_call("shared_get", json!({"key": "k"}))
            }),
        ("Route", _) => Answer::text(r#"{"specialist": "billing", "reason": "It is a refund."}"#),
        ("Gossip", false) => Answer::call("send_message", json!({"content": "Anyone there?"}))
            .and_call("send_message", json!({"to": "shipping", "content": "Hold the parcel."})),
        ("Mark up", false) => Answer::call("shared_set", json!({"key": "k", "value": MARKUP})),
        ("Mark up", true) if !request.tool_results[0].contains("bold") => {
            Answer::call("shared_get", json!({"key": "k"}))
        }
        ("Mark up", true) => Answer::text(format!(
            "Said: {MARKUP} ![pixel](http://127.0.0.1:1/pixel.png) [run](javascript:alert(1))"
        )),
        _ => Answer::text(format!("Done: {}", request.tool_results.join(" "))),
    };
    answer.usage(40, 10)
}

/// A pool that a library user's program would open.
pub(crate) fn program(rig: &Rig, name: &str) -> Pool {
    let _context = rig.runtime.enter();
    let runtime = rig.config.runtime().build();
    runtime.collaborate().name(name).budget(Budget::unlimited()).open().unwrap()
}

/// Gives `pool` an agent with that many turns.
pub(crate) fn chatter(rig: &Rig, pool: &Pool, turns: usize) {
    rig.runtime.block_on(async {
        let agent = pool.add(Agent::new("chatter").model("mock/mock")).unwrap();
        for turn in 1..=turns {
            agent.send(format!("Turn {turn}")).await.unwrap();
        }
    });
}

/// Tells of a factory that is in its second wave.
pub(crate) fn factory(pool: &Pool) {
    let task = |id, depends_on: &[&str]| json!({"id": id, "agent": "coder", "description": "Write it.", "depends_on": depends_on, "risk": "low"});
    let waves = [[task("parser", &[])], [task("docs", &["parser"])]];
    pool.note("factory_plan", json!({"goal": "Add a parser", "branch": null, "waves": waves}));
    for (id, wave, status) in
        [("parser", 1, "rework"), ("parser", 1, "merged"), ("docs", 2, "working")]
    {
        let detail = if status == "rework" { "A test fails." } else { "" };
        pool.note(
            "factory_task",
            json!({"id": id, "wave": wave, "attempt": 1, "status": status, "detail": detail}),
        );
    }
    let votes = json!([{"reviewer": "critic", "approve": true, "reason": "It is tested."}]);
    for status in ["reviewing", "passed"] {
        let gate = json!({"wave": 1, "attempt": 1, "status": status, "consensus": 0.9, "threshold": 0.7, "votes": votes});
        pool.note("factory_gate", gate);
    }
}

/// Leaves one task assigned and one at a question, and gives the latter's id.
pub(crate) fn tasks(rig: &Rig) -> String {
    rig.runtime.block_on(async {
        let hub = hub(rig).await;
        hub.delegate(NewTask::new("lead", "coder", "Write the parser")).await.unwrap();
        let task = hub.delegate(NewTask::new("lead", "planner", "Plan the launch")).await.unwrap();
        let question =
            Question::new("q".into(), "planner".into(), "Which day?".into(), false, None);
        let lease = hub.claim(task.id()).await.unwrap().unwrap();
        lease.finish(Work::asks(question)).await.unwrap();
        task.id().to_owned()
    })
}

pub(crate) async fn hub(rig: &Rig) -> Hub {
    rig.config.hub().await.unwrap().lease(Duration::from_secs(120))
}

/// Starts a model that streams a verse and then a word now and then, without end. Gives its address.
pub(crate) fn start_slow_model() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let reply = |mut socket: TcpStream| -> io::Result<()> {
        socket.read_exact(&mut [0])?;
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")?;
        let mut text = "Roses are **red**, and";
        loop {
            write!(socket, "data: {}\n\n", json!({"choices": [{"delta": {"content": text}}]}))?;
            thread::sleep(Duration::from_millis(300));
            text = " on";
        }
    };
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || reply(socket));
        }
    });
    url
}

/// Makes the daily budget `daily` for each customer, and has `acme` draw on it.
pub(crate) fn budget(rig: &Rig) {
    let renewal = Renewal::default().per(Period::Day).each("customer");
    let share = async {
        hub(rig).await.share_renewing_budget("daily", Budget::tokens(20_000), renewal).await
    };
    rig.runtime.block_on(share).unwrap();
    let launcher = rig.config.launcher().shared_budget("daily").label("customer", "acme");
    rig.record_with(launcher, &solo("billed", "Shorten", ""), "Be brief");
}
