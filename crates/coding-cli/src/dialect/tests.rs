use folkmoot_core::model::Delta;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::Program;
use crate::progress::Progress;

const KINDS: &str = "result assistant stream_event system item.started item.completed error \
    turn.completed turn.failed message tool_use command_execution file_change agent_message";

fn scalar() -> impl Strategy<Value = Value> {
    prop_oneof![
        select(vec![json!(null), json!(true), json!(-1), json!(0.5), json!(7), json!(u64::MAX)]),
        "(success|unexpected status |\x1b\\[)?(?s:.){0,8}".prop_map(Value::from),
    ]
}

/// Events of known kinds, with anything at all where the readers look.
fn event() -> impl Strategy<Value = Value> {
    let kind = || select(KINDS.split(' ').collect::<Vec<_>>());
    (kind(), kind(), scalar(), scalar()).prop_map(|(outer, inner, a, b)| {
        let counts = json!({
            "input_tokens": a, "output_tokens": b, "total_tokens": a,
            "inputTokens": a, "cacheReadInputTokens": b,
        });
        json!({
            "type": outer, "subtype": a, "status": a, "message": b, "result": b, "tool_name": a,
            "item": {"type": inner, "command": a, "message": b, "changes": [a], "text": b},
            "error": {"message": a}, "api_error_status": b, "total_cost_usd": a,
            "usage": counts, "stats": counts, "modelUsage": {"one": counts, "two": counts},
        })
    })
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn odd_events_never_panic_and_activity_stays_one_line(
        program in select(Program::ALL),
        events in prop::collection::vec(event(), 0..12),
    ) {
        let mut sink = |delta: Delta<'_>| {
            if let Delta::Activity(line) = delta {
                assert!(!line.is_empty() && !line.contains(char::is_control), "{line:?}");
            }
        };
        let mut progress = Progress::new(&mut sink, None);
        let mut reader = (program.dialect().reader)();
        events.iter().for_each(|event| reader.read(event, &mut progress));
    }
}
