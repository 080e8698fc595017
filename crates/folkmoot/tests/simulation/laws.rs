//! What must hold, whatever was drawn.

use std::collections::{BTreeMap, HashMap};

use folkmoot::event::{SharedOp, SharedOutcome};
use folkmoot::journal::{Mode, Tally};
use folkmoot::{Event, Record, Runtime, Status, Tape};
use serde_json::Value;

use super::attempt::{Attempt, End, Journal, leftovers, orchestrate};
use super::model::{BAD_WORD, SUMMARY};
use super::scenario::{Scenario, Stop};
use super::world::{State, World};

/// How often each thing happened.
type Counts = BTreeMap<String, usize>;

/// What a completed run comes to.
#[derive(Debug)]
pub(super) struct Facts {
    output: String,
    values: Vec<(String, Value)>,
    /// Each letter with its reader.
    mail: Counts,
    deeds: Counts,
    /// The replies that were paid for and arrived whole.
    replies: Counts,
}

fn count(things: impl IntoIterator<Item = String>) -> Counts {
    let mut counts = Counts::new();
    things.into_iter().for_each(|thing| *counts.entry(thing).or_default() += 1);
    counts
}

fn whole_replies(records: &[Record]) -> impl Iterator<Item = String> {
    // What the judge's helper said for a verdict that was set aside is set aside with it.
    let is_own = |it: &&Record| !it.agent.as_deref().unwrap_or_default().starts_with("judge/");
    let texts = records.iter().filter(is_own).filter_map(|record| match &record.event {
        Event::ModelReplied(it) if it.cut_by.is_none() && it.reused.is_none() => {
            Some(it.message.text().into_owned())
        }
        _ => None,
    });
    texts.filter(|text| text != SUMMARY && !text.ends_with(BAD_WORD))
}

fn letters_read(timeline: &[Record]) -> impl Iterator<Item = String> {
    timeline.iter().flat_map(|record| match &record.event {
        Event::SharedFinished(finished)
            if let SharedOutcome::Messages(letters) = &finished.outcome =>
        {
            letters.iter().map(|it| format!("{} to {:?}", it.content(), record.agent)).collect()
        }
        _ => Vec::new(),
    })
}

impl Facts {
    pub(super) fn of(world: &World, journal: &Journal, last: &Attempt) -> Self {
        assert_eq!(last.status(), Some(Status::Completed), "{last:#?}\n{}", show(journal));
        Self {
            output: last.end.clone().unwrap().output,
            values: last.values.clone(),
            mail: count(letters_read(&journal.timeline())),
            deeds: count(world.state().deeds.clone()),
            replies: count(whole_replies(&journal.records())),
        }
    }
}

/// The journal, if one seed is being looked into.
fn show(journal: &Journal) -> String {
    let lines = journal.lines().into_iter().filter(|_| std::env::var_os("FOLKMOOT_SEED").is_some());
    lines.map(|line| folkmoot::text::excerpt(&line, 400).into_owned() + "\n").collect()
}

pub(super) async fn after_each_attempt(
    scenario: &Scenario,
    world: &World,
    journal: &Journal,
    attempt: &Attempt,
) {
    let (records, billed) = (journal.records(), world.state().clone());
    let spent = Tally::of(&records).spent();
    assert!(
        billed.billed_tokens <= spent.total_tokens() && billed.billed_calls <= spent.calls,
        "a bill is not counted"
    );
    assert!(
        spent.total_tokens() <= attempt.budget.max_tokens().unwrap_or(u64::MAX),
        "the cap is passed"
    );
    assert!(
        spent.calls <= attempt.budget.max_calls().unwrap_or(u64::MAX),
        "the cap on calls is passed"
    );
    assert_inputs_were_held(&records, journal);
    let Some(end) = &attempt.end else { return };
    assert_eq!(end.spend, spent, "{}", show(journal));
    if let Some(Stop::Drained { .. }) = attempt.stop {
        let own = records.iter().rev().take_while(|it| !matches!(it.event, Event::Resumed(_)));
        let is_estimated = |it: &Record| it.event.charge().is_some_and(|it| it.is_estimated());
        assert!(!own.into_iter().any(is_estimated), "a drain cut a call off");
    }

    let pool = Runtime::builder()
        .build()
        .collaborate()
        .tape(Tape::new(Mode::Replay, records))
        .open()
        .unwrap();
    let (outcome, replayed) = pool.drive(orchestrate(&pool, scenario, attempt.setup, world)).await;
    if replayed.status == Status::Completed {
        leftovers(&pool, scenario).await;
    }
    let summary = pool.finish(outcome).await;
    let replayed = summary.map(|summary| End { spend: summary.spend(), ..replayed });
    assert_eq!(replayed.as_ref(), Ok(end), "the replay differs\n{attempt:#?}\n{}", show(journal));
    assert_eq!(*world.state(), billed, "the replay did something");
}

/// A hold that is too small passes a cap only when little is left, so it is looked for directly.
fn assert_inputs_were_held(records: &[Record], journal: &Journal) {
    let mut held = HashMap::new();
    for record in records {
        match &record.event {
            Event::AttemptStarted(it) => _ = held.insert(record.effect_id(), it.hold.input_tokens),
            Event::ModelReplied(it) => assert!(
                it.charge.usage.input_tokens <= held.remove(&record.effect_id()).unwrap_or(0),
                "the input of record {} is more than was held\n{}",
                record.seq,
                show(journal)
            ),
            _ => {}
        }
    }
}

/// Nothing is done more often than in `expected`, or than once if a stop brought it about.
fn assert_no_repeats(what: &str, now: &Counts, expected: &Counts, journal: &Journal) {
    for (thing, times) in now {
        assert!(
            times <= expected.get(thing).unwrap_or(&1),
            "{what} is repeated: {thing}\n{}",
            show(journal)
        );
    }
}

/// A process that died right after recording a tool's start may not have started it.
fn is_in_doubt(deed: &str, timeline: &[Record]) -> bool {
    let started = timeline.iter().filter(
        |it| matches!(&it.event, Event::ToolStarted(it) if it.tool.arguments.contains(deed)),
    );
    started.map(Record::effect_id).any(|id| {
        let is_unknown = |it: &Record| matches!(&it.event, Event::ToolFinished(it) if it.result.content.contains("unknown"));
        timeline.iter().any(|it| it.effect_id() == id && is_unknown(it))
    })
}

pub(super) fn equals_unbroken(now: &Facts, expected: &Facts, journal: &Journal) {
    assert_eq!(
        (&now.output, &now.values),
        (&expected.output, &expected.values),
        "{}",
        show(journal)
    );
    assert_eq!(now.mail, expected.mail, "mail is lost or doubled\n{}", show(journal));
    assert_no_repeats("a call", &now.replies, &expected.replies, journal);
    // An effect that a kill left without a result runs again.
    let unfinished =
        journal.records().iter().filter(|it| matches!(it.event, Event::Resumed(_))).count();
    let slack = |deed: &String| {
        if deed.starts_with("publish") && has_open_effect(journal, deed) { unfinished } else { 0 }
    };
    let allowed =
        expected.deeds.iter().map(|(deed, times)| (deed.clone(), times + slack(deed))).collect();
    assert_no_repeats("a deed", &now.deeds, &allowed, journal);
    assert!(now.deeds.keys().all(|deed| expected.deeds.contains_key(deed)), "{now:#?}");
    for (deed, times) in &expected.deeds {
        let is_done = now.deeds.get(deed) >= Some(times) || is_in_doubt(deed, &journal.timeline());
        assert!(is_done, "{deed} is left out\n{}", show(journal));
    }
}

/// Whether a resume came between the start and the end of the effect that does `deed`.
fn has_open_effect(journal: &Journal, deed: &str) -> bool {
    let records = journal.records();
    let starts = |it: &Record| matches!(&it.event, Event::SharedRequested(it) if matches!(&it.op, SharedOp::Effect { input, .. } if deed.ends_with(&format!(" {}", input.as_str().unwrap()))));
    records.iter().enumerate().filter(|(_, it)| starts(it)).any(|(at, start)| {
        let mut open =
            records[at + 1..].iter().take_while(|it| it.effect_id() != start.effect_id());
        open.any(|it| matches!(it.event, Event::Resumed(_)))
    })
}

pub(super) fn fork(
    scenario: &Scenario,
    (world, before): (&World, &State),
    (parent, step): (&Journal, u32),
    (child, last): (&Journal, &Attempt),
    expected: &Facts,
) {
    let now = Facts::of(world, child, last);
    assert_eq!((&now.output, &now.values), (&expected.output, &expected.values), "{}", show(child));
    assert_no_repeats("a call", &now.replies, &expected.replies, child);

    let turns = |journal: &Journal| -> Vec<_> {
        let own = journal.timeline().into_iter().filter(|record| record.within.is_none());
        own.filter_map(|it| {
            if let Event::TurnStarted(turn) = it.event {
                Some((it.agent, turn.turn, turn.reused))
            } else {
                None
            }
        })
        .collect()
    };
    let (parents, own) = (turns(parent), turns(child));
    for (agent, turn, _) in
        parents.iter().take(step as usize - 1).filter(|_| scenario.pattern.is_some())
    {
        assert!(
            own.contains(&(agent.clone(), *turn, true)),
            "{agent:?} {turn} is not reused\n{}",
            show(child)
        );
    }
    if step as usize > parents.len() && scenario.pattern.is_some() {
        assert_eq!(*world.state(), *before, "reused work changed the world\n{}", show(child));
    }
}
