//! Turns, words out of turn, and the summing-up.

use std::time::Duration;

use folkmoot_core::event::Consequence;
use folkmoot_core::shared::Draft;
use folkmoot_core::{Budget, Enforcement, Event, ModelError, Status};
use folkmoot_hooks::RoutingHook;
use folkmoot_patterns::{Member, Pattern, RemarkKind, Roundtable};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_runtime::{Agent, Pool, PoolTool, Runtime, Session};
use folkmoot_trace::MemoryJournal;
use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::teams::{REQUEST, counting, last_prompt, run, run_under, statuses, team};

const MODES: [(Enforcement, Consequence); 4] = [
    (Enforcement::Off, Consequence::Passed),
    (Enforcement::Log, Consequence::Logged),
    (Enforcement::Advise, Consequence::Warned),
    (Enforcement::Enforce, Consequence::Blocked),
];

/// Three agents that can send messages, of which `c` is in `mode`.
fn seated(mock: &Mock, mode: Enforcement) -> (Pool, [Session; 3], MemoryJournal) {
    let journal = MemoryJournal::new();
    let pool = Runtime::new(mock.clone()).collaborate().tape(journal.tape()).open().unwrap();
    let sessions = [("a", Enforcement::Log), ("b", Enforcement::Log), ("c", mode)].map(|it| {
        let agent = Agent::new(it.0).enforcement(it.1).hook(RoutingHook::new());
        pool.add(agent.pool_tool(PoolTool::SendMessage)).unwrap()
    });
    (pool, sessions, journal)
}

fn notes(journal: &MemoryJournal, kind: &str) -> Vec<Value> {
    let data = |event| match event {
        Event::Note(note) if note.kind == kind => Some(note.data),
        _ => None,
    };
    journal.records().into_iter().filter_map(|record| data(record.event)).collect()
}

fn was_told(mock: &Mock, agent: &str, words: &str) -> bool {
    let requests = mock.requests();
    let mut messages = requests.iter().filter(|it| it.agent == agent).flat_map(|it| &it.messages);
    messages.any(|message| message.text().contains(words))
}

#[tokio::test]
async fn roles_follow_the_order_and_each_prompt_only_adds_to_the_last() {
    let mock = counting().script("c", ["c 1", "c 2", "Ship.\n**Consensus:** 8/10"]);
    let (report, _) = run(&team(Pattern::Roundtable, &["a", "b", "c"]), &mock).await;
    assert_eq!((report.status(), report.consensus()), (Status::Completed, Some(0.8)));

    let requests = mock.requests();
    for (earlier, later) in requests.iter().zip(&requests[3..6]) {
        assert!(later.messages.starts_with(&earlier.messages));
    }
    let prompts =
        requests.iter().map(|it| format!("> {}\n{}", it.agent, it.messages.last().unwrap().text()));
    assert_snapshot!(prompts.collect::<Vec<_>>().join("\n\n"));
}

#[tokio::test]
async fn the_most_calls_count_the_summary_whoever_gives_it() {
    for names in [&["a", "b"][..], &["a", "b", "judge"]] {
        let (team, mock) = (team(Pattern::Roundtable, names).rounds(7), counting());
        let (report, _) = run(&team, &mock).await;
        assert_eq!((report.status(), report.consensus()), (Status::Completed, None));
        assert_eq!(report.steps().last().map(|step| &*step.agent), names.last().copied());
        assert_eq!((team.most_calls().answers, mock.requests().len()), (15, 15));
    }
}

#[tokio::test]
async fn the_synthesizer_sums_up_a_table_that_ran_out_of_budget() {
    let mock = counting().script("judge", ["Consensus: 0.4"]);
    let team = team(Pattern::Roundtable, &["a", "b", "judge"]);
    let (report, _) = run_under(Budget::unlimited().with_calls(4), &team, &mock).await;
    assert_eq!((report.status(), report.consensus()), (Status::BudgetExhausted, Some(0.4)));
    assert!(last_prompt(&mock).contains("a, round 2\">\na 2"));
}

#[tokio::test]
async fn the_table_goes_on_without_an_optional_speaker_and_halts_for_a_required_one() {
    let with = |is_optional| {
        let c = Member::participant(Agent::new("c")).optional(is_optional);
        team(Pattern::Roundtable, &["a", "b"]).member(c).rounds(1)
    };
    let down = || counting().script("c", [ModelError::setup("no key")]);
    let (report, _) = run(&with(true), &down()).await;
    assert_eq!(statuses(&report), ["a completed", "b completed", "c failed", "b completed"]);

    let (report, _) = run(&with(false), &down()).await;
    assert_eq!(report.status(), Status::Failed);
    assert_eq!(report.output(), "## a, round 1\na 1\n\n## b, round 1\nb 1");
}

#[tokio::test]
async fn a_table_that_cannot_work_is_refused_before_any_spend() {
    let mock = Mock::new();
    let (pool, [a, b, _], _) = seated(&mock, Enforcement::Log);
    for (speakers, rounds, expected) in [
        (vec![a.clone()], 2, "2 to 10 speakers"),
        (vec![a.clone(); 11], 2, "2 to 10 speakers"),
        (vec![a.clone(); 2], 2, "two seats"),
        (vec![a, b], 0, "use 1 to 50"),
    ] {
        let error = Roundtable::new(REQUEST, speakers).rounds(rounds).run(&pool).await.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    let error = team(Pattern::Roundtable, &["x", "judge"]).validate().unwrap_err();
    assert!(error.to_string().contains("add another") && mock.requests().is_empty());
}

#[tokio::test]
async fn the_speakers_mode_decides_on_words_out_of_turn_and_the_floor_stays() {
    for (mode, consequence) in MODES {
        let mock = counting();
        let (pool, sessions, journal) = seated(&mock, mode);
        let mut meeting = Roundtable::new(REQUEST, sessions).open(&pool).await.unwrap();
        assert_eq!(meeting.say("c", "Me first!"), Ok(consequence));
        assert_eq!(meeting.expected(), Some("a"));
        while meeting.next_turn().await.unwrap().is_some() {}

        let is_heard = was_told(&mock, "a", "c, round 1, out of turn\">\nMe first!");
        assert_eq!(is_heard, mode != Enforcement::Enforce);
        assert_eq!(was_told(&mock, "c", "You spoke out of turn"), mode == Enforcement::Advise);
        let note = json!({
            "speaker": "c", "expected": "a", "text": "Me first!", "consequence": consequence,
        });
        let expected = Vec::from_iter((mode != Enforcement::Off).then_some(note));
        assert_eq!(notes(&journal, "out_of_turn"), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_speaker_sends_while_another_has_the_floor_is_out_of_turn() {
    for (mode, _) in MODES {
        let mock = counting()
            .script("a", [MockReply::text("Well…").delay(Duration::from_secs(9))])
            .script("c", [MockReply::call("send_message", json!({"content": "Objection!"}))])
            .script("a", ["Yes."])
            .script("c", ["Done.", "No.", "Still no.", "Summary."]);
        let (pool, sessions, _) = seated(&mock, mode);
        let c = sessions[2].clone();
        let heckle = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            c.send("Interrupt.").await.unwrap();
        };
        let (minutes, ()) = tokio::join!(Roundtable::new(REQUEST, sessions).run(&pool), heckle);

        let minutes = minutes.unwrap();
        let out_of_turn = minutes.remarks().iter().filter(|it| it.kind == RemarkKind::OutOfTurn);
        let is_heard = mode != Enforcement::Enforce;
        assert!(out_of_turn.map(|it| &it.speaker).eq(is_heard.then_some("c")), "{mode}");
        assert_eq!(was_told(&mock, "b", "Objection!"), is_heard);
    }
}

#[tokio::test]
async fn routing_is_bypassed_only_while_the_table_sits_and_no_mail_is_lost() {
    let send = |content| MockReply::call("send_message", json!({"content": content}));
    let script =
        [send("For all."), "c 1".into(), "Summary.".into(), send("Anyone?"), "Done.".into()];
    let mock = counting().script("c", script);
    let (pool, sessions, _) = seated(&mock, Enforcement::Enforce);
    pool.channel().send(Draft::direct("user", "b", "Be harsh.")).await.unwrap();

    let minutes = Roundtable::new(REQUEST, sessions.clone()).rounds(1).run(&pool).await.unwrap();
    let by_message = minutes.remarks().iter().filter(|it| it.kind == RemarkKind::Message);
    assert!(by_message.map(|it| &it.text).eq(["Be harsh.", "For all."]));
    assert!(was_told(&mock, "b", "Be harsh.") && !was_told(&mock, "a", "Be harsh."));

    sessions[2].send("Go on.").await.unwrap();
    assert_eq!(pool.channel().receive("a").await.unwrap(), []);
}

#[tokio::test]
async fn a_failed_turn_keeps_the_floor_and_words_in_turn_take_it() {
    let mock = counting().script("a", [ModelError::setup("no key")]);
    let (pool, [a, b, c], _) = seated(&mock, Enforcement::Log);
    let table = Roundtable::new(REQUEST, [a, b]).rounds(1).synthesizer(c);
    let mut meeting = table.open(&pool).await.unwrap();
    assert!(meeting.next_turn().await.is_err());
    assert!(meeting.say("aa", "Yes.").unwrap_err().to_string().contains("did you mean `a`"));
    assert_eq!(
        (meeting.say("a", "Yes."), meeting.expected()),
        (Ok(Consequence::Passed), Some("b"))
    );

    assert_eq!(meeting.close().await.unwrap().synthesizer(), "c");
    assert!(was_told(&mock, "c", "<said by=\"a, round 1\">\nYes."));
}
