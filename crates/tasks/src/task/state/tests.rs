use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn beat() -> Heartbeat {
    Heartbeat::new(Duration::from_secs(15))
}

fn claim(expired: Option<Heartbeat>) -> Step {
    Step::Claim { worker: "worker".to_owned(), beat: beat(), expired }
}

fn take_over(state: &State) -> Step {
    claim(state.holder.as_ref().map(|holder| holder.beat.clone()))
}

fn question(id: &str) -> Question {
    Question::new(id.to_owned(), "agent".to_owned(), "Which?".to_owned(), false, None)
}

#[test]
fn only_the_listed_transitions_are_allowed() {
    let allowed: Vec<String> = TaskStatus::ALL
        .iter()
        .flat_map(|from| TaskStatus::ALL.iter().map(|to| (*from, *to)))
        .filter(|(from, to)| from.can_become(*to))
        .map(|(from, to)| format!("{from} > {to}"))
        .collect();
    assert_eq!(
        allowed,
        [
            "created > assigned",
            "created > cancelled",
            "assigned > working",
            "assigned > cancelled",
            "working > input-required",
            "working > completed",
            "working > failed",
            "working > cancelled",
            "input-required > working",
            "input-required > cancelled",
        ]
    );
}

#[test]
fn a_repeated_answer_does_not_answer_the_next_question() {
    let mut state = State::new(0);
    let answer = Step::Answer { response: Response::Approve, to: Some("same".to_owned()) };
    for (actor, step) in [
        ("sender", Step::Assign),
        ("first", claim(None)),
        ("first", Step::Finish(Work::asks(question("same")))),
        ("person", answer.clone()),
        ("second", claim(None)),
        ("second", Step::Finish(Work::asks(question("same")))),
        ("person", answer),
    ] {
        state.apply(actor, &step, 0).unwrap();
    }
    assert_eq!((state.status(), state.response), (TaskStatus::InputRequired, None));
}

#[test]
fn a_renewal_defeats_a_takeover_that_was_decided_before_it() {
    let mut state = State::new(0);
    state.apply("sender", &Step::Assign, 0).unwrap();
    state.apply("holder", &claim(None), 0).unwrap();
    let too_late = take_over(&state);
    state.apply("holder", &Step::Renew(beat()), 0).unwrap();
    assert_eq!(state.apply("rival", &too_late, 0), Err(Refusal::NotHolder));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_steps_keep_the_rules(moves in prop::collection::vec((0..30_u8, 0..3_usize), 0..60)) {
        let mut state = State::new(0);
        let mut leases: Vec<String> = Vec::new();
        for (number, (kind, back)) in moves.into_iter().enumerate() {
            let fresh = format!("actor {number}");
            let lease = leases.iter().rev().nth(back).cloned().unwrap_or_default();
            let (actor, step) = match kind {
                0..4 => (fresh, Step::Assign),
                4..9 => (fresh, claim(None)),
                9..12 => (fresh, take_over(&state)),
                12..15 => (lease, Step::Renew(beat())),
                15..19 => (lease, Step::Finish(Work::asks(question(&fresh)))),
                19..22 => (lease, Step::Finish(Work::released())),
                22..27 => (fresh, Step::Answer { response: Response::Approve, to: None }),
                27 => (lease.clone(), Step::Finish(Work::completed(lease))),
                28 => (lease, Step::Finish(Work::failed(Error::Cancelled))),
                _ => (fresh, Step::Cancel),
            };
            let before = state.clone();
            let result = state.apply(&actor, &step, 0);

            if result.is_err() || before.status().is_ended() {
                prop_assert_eq!(&state, &before);
            }
            if matches!(step, Step::Renew(_) | Step::Finish(_)) && !before.is_held_by(&actor) {
                prop_assert_eq!(&state, &before, "only the holder writes");
            }
            if result.is_ok() {
                let mut repeated = state.clone();
                prop_assert_eq!(repeated.apply(&actor, &step, 1), Ok(()));
                prop_assert_eq!(&repeated, &state);
                if matches!(step, Step::Claim { .. }) {
                    leases.push(actor);
                }
            }
            let status = state.status();
            prop_assert!(state.history.starts_with(&before.history));
            prop_assert!(state.history.windows(2).all(|two| two[0].status.can_become(two[1].status)));
            prop_assert!(state.holder.is_none() || status == TaskStatus::Working);
            prop_assert_eq!(state.output.is_some(), status == TaskStatus::Completed);
            prop_assert_eq!(state.error.is_some(), status == TaskStatus::Failed);
            prop_assert!(state.output.is_none() || state.output.as_ref() == leases.last());
            let stored = serde_json::to_value(&state).unwrap();
            prop_assert_eq!(&serde_json::from_value::<State>(stored).unwrap(), &state);
        }
    }
}
