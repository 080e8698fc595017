//! Real models: llama.cpp's server, and the embedded one.

use folkmoot_testkit::require_env;
use serde_json::Value;

use crate::support::{Sandbox, checkout};

fn on_llama() -> Option<Sandbox> {
    let sandbox = Sandbox::new().var("FOLKMOOT_MODEL", "llama/smollm2");
    let url = require_env("FOLKMOOT_TEST_LLAMA_URL")?;
    sandbox.write(
        "home/config.toml",
        format!("[providers.llama]\nbase_url = '{url}'\nmodels.smollm2.max_output_tokens = 96"),
    );
    Some(sandbox)
}

/// Runs an example, and checks that every step spoke, was measured and stayed within its hold.
fn check_example(sandbox: &Sandbox, example: &str, request: &str, steps: usize) -> Value {
    let report = sandbox.json(&["run", &checkout(&format!("examples/{example}.toml")), request], 0);
    let spoke = report["steps"].as_array().unwrap().iter().filter(|step| step["output"] != "");
    assert!(spoke.count() == steps && report["usage"]["estimated"] == false, "{report:#}");
    assert!(!sandbox.read(report["trace"].as_str().unwrap()).contains("overruns"));
    assert_eq!(sandbox.json(&["replay", "last"], 0), report);
    report
}

#[test]
fn the_four_patterns_and_a_tool_call_run_on_llama_server() {
    let Some(sandbox) = on_llama() else { return };
    check_example(&sandbox, "sequential", "Write about rivers.", 3);
    check_example(&sandbox, "router", "I need a refund for my invoice.", 2);
    check_example(&sandbox, "parallel", "Store passwords in a spreadsheet.", 4);
    check_example(&sandbox, "debate", "We should use a monorepo.", 5);

    let team = "pattern = 'sequential'
        [tools.get_weather]
        command = ['sh', '-c', 'cat > arguments; echo Sunny, 21 degrees']
        description = 'Get the current weather in a city.'
        parameters = { type = 'object', properties = { city = { type = 'string' } }, required = ['city'] }
        [[agents]]
        name = 'a'
        temperature = 0
        tools = ['get_weather']";
    sandbox
        .write("team.toml", team)
        .run(&["run", "team.toml", "What is the weather in Paris?"])
        .exits(0)
        .prints("21");
    assert!(sandbox.read("arguments").contains("Paris"));
}

#[cfg(feature = "local")]
#[test]
fn the_samples_of_a_vote_differ_on_the_embedded_model() {
    let Some(folder) = require_env("FOLKMOOT_TEST_LOCAL_MODEL") else { return };
    let sandbox = Sandbox::new().var("FOLKMOOT_MODEL", format!("local/{folder}"));
    sandbox.write(
        "team.toml",
        "pattern = 'vote'\nsamples = 3\n[[agents]]\nname = 'a'\nmax_output_tokens = 24",
    );
    let report = sandbox.json(&["run", "team.toml", "Make up a story about a fox."], 0);
    assert!(report["agreement"].as_f64().unwrap() < 1.0, "{report:#}");
}

#[cfg(feature = "local")]
#[test]
fn a_debate_runs_on_the_embedded_model() {
    let Some(folder) = require_env("FOLKMOOT_TEST_LOCAL_MODEL") else { return };
    let sandbox = Sandbox::new().var("FOLKMOOT_MODEL", format!("local/{folder}"));
    let team =
        std::fs::read_to_string(checkout("examples/debate.toml")).unwrap().replace("2048", "48");
    let report = sandbox
        .write("team.toml", team)
        .json(&["run", "team.toml", "We should use a monorepo."], 0);
    assert!(
        report["output"].as_str().unwrap().split_whitespace().count() > 3
            && report["usage"]["calls"] == 5,
        "{report:#}"
    );

    // Its counts are exact, so each hold's input is what the call then reports.
    let events = sandbox.json(&["trace", "show", "last", "--agent", "judge"], 0);
    let event =
        |kind: &str| events.as_array().unwrap().iter().find(|event| event["type"] == kind).unwrap();
    assert_eq!(
        event("attempt_started")["hold"]["input_tokens"],
        event("model_replied")["charge"]["input_tokens"]
    );
}

#[cfg(feature = "local")]
#[test]
fn with_no_key_the_embedded_model_is_chosen_and_said_to_be_small() {
    Sandbox::new()
        .run(&["ask", "Hi"])
        .exits(1)
        .says("local/default")
        .says("for trying things out")
        .says("HF_HUB_OFFLINE");
}
