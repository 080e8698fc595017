//! `folkmoot roundtable`, and the phrases that start one from `ask`.

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::Value;

use crate::support::Sandbox;

fn with_three_profiles(server: &FakeServer) -> Sandbox {
    let sandbox = Sandbox::on(server);
    for name in ["a", "b", "c"] {
        sandbox.run(&["profile", "create", name, "--model", &format!("lab/{name}")]).exits(0);
    }
    sandbox
}

fn speakers(report: &Value) -> String {
    let steps = report["steps"].as_array().unwrap().iter();
    steps.map(|step| step["agent"].as_str().unwrap()).collect::<Vec<_>>().join(",")
}

#[test]
fn every_trigger_starts_a_roundtable_of_the_named_profiles() {
    let server = FakeServer::start(|request| {
        Answer::text(format!("{} speaks.\nConsensus: 0.8", request.model))
    });
    let sandbox = with_three_profiles(&server);
    for request in [
        "roundtable: Monorepo or polyrepo? agents: a, b, c rounds: 3",
        "LET’S DISCUSS Monorepo or polyrepo? rounds: 3 agents: a,b,c",
        "@Roundtable Monorepo or polyrepo? Agents: a, b, c Rounds: 3",
        "Debate This Monorepo or polyrepo? rounds: 3 agents: a, b, c",
    ] {
        let report = sandbox.json(&["ask", request], 0);
        assert_eq!(speakers(&report), "a,b,c,a,b,c,a,b,c,c", "{request}");
        assert_eq!(
            (&report["steps"][1]["output"], &report["consensus"]),
            (&"b speaks.\nConsensus: 0.8".into(), &0.8.into())
        );
        assert_eq!(sandbox.json(&["replay", "last"], 0)["output"], report["output"]);
    }
    assert_eq!(server.requests().len(), 40);
    assert_eq!(speakers(&sandbox.json(&["ask", "What is a roundtable?"], 0)), "assistant");
}

#[test]
fn an_agent_is_a_profile_or_a_model_and_may_sit_twice() {
    let server = FakeServer::start(|_| Answer::text("Yes."));
    let sandbox = with_three_profiles(&server);
    let report =
        sandbox.json(&["roundtable", "Tabs?", "--agents", "lab/x, a,lab/x", "--rounds", "1"], 0);
    assert_eq!(speakers(&report), "lab/x,a,lab/x 2,lab/x 2");
    let report = sandbox.json(&["roundtable", "Tabs?", "--rounds", "1"], 0);
    assert_eq!(speakers(&report), "advocate,critic,neutral,neutral");
}

#[test]
fn a_roundtable_that_cannot_sit_is_refused_before_any_spend() {
    let server = FakeServer::start(|_| Answer::text("Yes."));
    let sandbox = with_three_profiles(&server);
    sandbox.run(&["roundtable", "T", "--agents", "a"]).exits(2).says("2 to 10");
    sandbox
        .run(&["roundtable", "T", "--agents", "a,b", "--rounds", "0"])
        .exits(2)
        .says("`rounds` is 0");
    sandbox.run(&["ask", "roundtable: T agents: a, bb"]).exits(2).says("no profile is called `bb`");
    assert!(server.requests().is_empty());
}
