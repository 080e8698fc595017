use folkmoot_core::Hook;
use folkmoot_core::hook::{Decision, Direction, Occasion, Passage, Phase, Subject, Verdict};
use folkmoot_hooks::RoutingHook;

use crate::{after, message};

async fn decide(hook: &RoutingHook, text: &str, set: impl FnOnce(&mut Passage<'_>)) -> Decision {
    let agents = ["Ann Lee", "Ann", "Fact Checker", "审稿", "Éva", "c++"].map(String::from);
    let mut passage = Passage::new(Direction::ToAgents, text);
    passage.agents = &agents;
    set(&mut passage);
    hook.check(&Occasion::new("Ann Lee", Phase::Before, Subject::Message(passage))).await.unwrap()
}

#[tokio::test]
async fn a_mention_is_the_whole_name_of_another_agent() {
    let hook = RoutingHook::new();
    for text in [
        "@Ann",
        "Ask @ann.",
        "(@fact checker) look",
        "请@审稿看看",
        "@ÉVA's turn",
        "@c++ hi",
        "@Ann请看",
    ] {
        assert_eq!(decide(&hook, text, |_| {}).await.verdict, Verdict::Pass, "{text}");
    }
    for text in
        ["Ann", "@", "@Annie", "@ann-2", "@Ann Lee", "@Fact", "bo@ann", "josé@ann", "用户@ann.com"]
    {
        assert_eq!(decide(&hook, text, |_| {}).await.verdict, Verdict::Block, "{text}");
    }
}

#[tokio::test]
async fn an_addressed_message_and_a_roundtable_pass() {
    let hook = RoutingHook::new();
    assert_eq!(decide(&hook, "hi", |it| it.recipient = Some("Ann")).await, Decision::pass());
    assert_eq!(decide(&hook, "hi", |it| it.in_roundtable = true).await, Decision::pass());
}

#[tokio::test]
async fn a_chain_halts_past_its_limit() {
    for (hook, limit) in [(RoutingHook::new(), 8), (RoutingHook::new().max_hops(2), 2)] {
        assert_eq!(decide(&hook, "@Ann", |it| it.hops = limit).await, Decision::pass());
        let halted = decide(&hook, "@Ann", |it| it.hops = limit + 1).await;
        assert_eq!(halted.verdict, Verdict::Halt);
        assert!(halted.reason.contains(&format!("limit of {limit} hops")));
    }
}

#[test]
fn it_runs_only_before_a_message_to_agents() {
    let hook = RoutingHook::new();
    assert!(hook.applies_to(&message(Direction::ToAgents, "")));
    assert!(!hook.applies_to(&after(message(Direction::ToAgents, ""))));
    assert!(!hook.applies_to(&message(Direction::Input, "")));
}
