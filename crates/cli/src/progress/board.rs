//! What to say about each event of a run.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use folkmoot::event::{Cognition, Consequence, Ending, Note};
use folkmoot::text::grouped;
use folkmoot::{Budget, Event, Record, Spend};

use super::Update;
use super::screen::Screen;
use crate::output::one_line;

pub(super) struct Board {
    screen: Screen,
    budget: Budget,
    spent: Spend,
    /// The conversations of metered programs, whose steps their own agents tell of.
    outside: HashSet<Arc<str>>,
}

impl Board {
    pub(super) fn new(screen: Screen, budget: Budget) -> Self {
        Self { screen, budget, spent: Spend::default(), outside: HashSet::new() }
    }

    pub(super) fn follow(mut self, updates: &Receiver<Update>) -> bool {
        let mut held_back = VecDeque::new();
        while let Some(update) = held_back.pop_front().or_else(|| updates.recv().ok()) {
            match update {
                Update::Pause(cleared) => self.screen.suspend(|| {
                    let _ = cleared.send(());
                    held_back.extend(
                        updates.iter().take_while(|update| !matches!(update, Update::Resume)),
                    );
                }),
                Update::Resume => {}
                Update::Record(record) => self.apply(&record),
                Update::Text { agent, text } => self.screen.stream(&agent, &text),
                Update::Activity { agent, text } => self.screen.say(&agent, &one_line(&text, 160)),
                #[cfg(feature = "local")]
                Update::Local(progress) => self.screen.local_model(progress),
                Update::End { output } => return self.screen.end(&output),
            }
        }
        false
    }

    fn apply(&mut self, record: &Record) {
        let agent = record.agent.as_deref().unwrap_or_default();
        let screen = &mut self.screen;
        match &record.event {
            Event::Resumed(resumed) => {
                self.spent += resumed.carried.iter().map(|carried| carried.spend).sum();
                screen.say("", "resumed");
            }
            Event::AgentAdded(added) if added.is_outside => {
                self.outside.extend(record.agent.clone())
            }
            Event::TurnStarted(_)
            | Event::ToolStarted(_)
            | Event::ToolFinished(_)
            | Event::TurnFinished(_)
                if self.outside.contains(agent) => {}
            Event::TurnStarted(_) => screen.begin_turn(agent),
            Event::BudgetWaited(wait) => {
                screen.say(
                    agent,
                    &format!(
                        "waits for room in the budget to hold {} tokens",
                        grouped(wait.tokens)
                    ),
                );
            }
            Event::AttemptFailed(failed) => {
                screen.end_text(agent);
                if let (Some(error), Some(wait)) = (&failed.error, failed.retry_in_ms) {
                    let restart =
                        if failed.partial.is_empty() { "" } else { ", and the text restarts" };
                    let error = one_line(error.message().trim_end_matches('.'), 300);
                    screen.say(
                        agent,
                        &format!("{error}; next attempt in {:.1} s{restart}", wait as f64 / 1e3),
                    );
                }
            }
            Event::ModelReplied(replied) => {
                screen.end_text(agent);
                if replied.charge.overruns > 0 {
                    screen.say(agent, "was billed past its hold");
                }
            }
            Event::ToolStarted(started) => {
                screen.say(
                    agent,
                    &one_line(&format!("{} {}", started.tool.name, started.tool.arguments), 160),
                );
            }
            Event::ToolFinished(finished) if finished.result.is_error => {
                screen.say(
                    agent,
                    &one_line(
                        &format!("{} failed: {}", finished.result.name, finished.result.content),
                        200,
                    ),
                );
            }
            Event::TurnFinished(finished) => {
                let state = if finished.ending == Ending::Answered {
                    "done".into()
                } else {
                    finished.ending.status().to_string()
                };
                screen.end_turn(agent, &format!("{state}; so far {}", self.spent));
            }
            Event::Cognition(Cognition::Compressed(_)) => {
                screen.say(agent, "compressed its context")
            }
            Event::HookDecided(hook)
                if matches!(hook.consequence, Consequence::Warned | Consequence::Blocked) =>
            {
                let verb =
                    if hook.consequence == Consequence::Warned { "warns about" } else { "blocked" };
                screen.say(
                    agent,
                    &one_line(
                        &format!(
                            "{} {verb} its {}: {}",
                            hook.hook, hook.subject, hook.decision.reason
                        ),
                        300,
                    ),
                );
            }
            Event::Note(note) => {
                describe(note).iter().for_each(|text| screen.say(agent, &one_line(text, 300)))
            }
            _ => {}
        }
        self.spent += record.event.charge().unwrap_or_default();
        self.screen.footer(format!("spent {} · budget {}", self.spent, self.budget));
    }
}

fn describe(note: &Note) -> Option<String> {
    let text = |key: &str| note.data[key].as_str().unwrap_or_default();
    match note.kind.as_str() {
        "round" => Some(format!("round {} of {}", note.data["round"], note.data["of"])),
        "route" => Some(format!("routes to {}: {}", text("specialist"), text("reason"))),
        "handoff" => Some(format!("hands over to {}: {}", text("to"), text("reason"))),
        "vote" => Some(format!("{} of {} answers agree", note.data["votes"], note.data["answers"])),
        "cascade" => {
            let verdict = if note.data["accepted"] == true { "accepted" } else { "not accepted" };
            Some(format!("the answer of {} is {verdict}", text("member")))
        }
        "out_of_turn" if note.data["consequence"] != "logged" => {
            Some(format!("{} spoke out of turn, and was {}", text("speaker"), text("consequence")))
        }
        "consensus" => Some(consensus(&note.data["score"])),
        "factory_task" | "factory_gate" => {
            let (subject, detail) = match note.kind.as_str() {
                "factory_task" => (format!("task {}", text("id")), text("detail")),
                _ => (format!("gate of wave {}", note.data["wave"]), text("feedback")),
            };
            let score = Some(&note.data["consensus"])
                .filter(|it| it.is_number())
                .map(|it| format!(", {}", consensus(it)));
            let (attempt, score) = (&note.data["attempt"], score.unwrap_or_default());
            let line = format!("{subject}, attempt {attempt}: {}{score}", text("status"));
            Some(if detail.is_empty() { line } else { format!("{line}; {detail}") })
        }
        "member_failed" if note.data["optional"] == true => {
            Some(format!("failed, and is optional: {}", text("reason")))
        }
        _ => None,
    }
}

fn consensus(score: &serde_json::Value) -> String {
    score.as_f64().map_or_else(
        || "no consensus score could be read".to_owned(),
        |score| format!("consensus {score:.2}"),
    )
}
