//! Independent answers to one request, and how they are compared.

use serde_json::{Value, json};

use super::Team;
use super::ask::Task;
use super::run::{Output, TeamRun};
use super::seating::ActiveMember;
use crate::Member;

/// Providers cache no prompt of under 1,024 tokens.
const LEAST_CACHED_BYTES: usize = 3_000;

/// One of a member's answers, counted from 1.
pub(super) type Sample<'r, 'a> = (&'r ActiveMember<'a>, u32);

/// The members whose first sample goes ahead alone, since a provider's cache is only filled by a
/// request that it has begun to answer. This is recorded, as a resume may bring another prompt.
pub(super) async fn cache_fillers(run: &TeamRun<'_>) -> Vec<String> {
    let sampled: Vec<&Member> =
        run.team.members.iter().filter(|member| run.team.samples_of(member) > 1).collect();
    if sampled.is_empty() {
        return Vec::new();
    }
    let is_long = |member: &&Member| {
        let system = member.agent().map_or(0, |agent| agent.system_prompt().len());
        system + run.request.text.len() >= LEAST_CACHED_BYTES || !run.request.attachments.is_empty()
    };
    let names: Vec<String> =
        sampled.into_iter().filter(is_long).map(|member| member.name().to_owned()).collect();
    // Teams that are sub-agents have no prefix, and those with requests of one length decide alike.
    let place = if run.around.prefix.is_empty() {
        json!(run.request.text.len())
    } else {
        json!(run.around.prefix)
    };
    run.or_halt(run.pool.effect("cache_fillers", place, async { Ok(names) }).await)
        .unwrap_or_default()
}

/// Takes some of the first `most` of `samples` at once, and gives an output for each that it took.
/// With `is_forgiving`, a member's failure does not end the run.
pub(super) async fn take<'r, 'a>(
    run: &'r TeamRun<'a>,
    (samples, most): (&[Sample<'r, 'a>], usize),
    cache_fillers: &[String],
    is_forgiving: bool,
) -> Vec<Option<Output>> {
    let must_wait = |(member, number): &Sample<'_, '_>| {
        let is_first_due =
            samples.iter().any(|(other, number)| *number == 1 && other.name() == member.name());
        *number > 1 && is_first_due && cache_fillers.iter().any(|name| name == member.name())
    };
    let tasks = samples.iter().take(most).take_while(|sample| !must_wait(sample)).map(
        |(member, number)| {
            let task = Task::new("sample", run.request.key.clone(), &*run.request.text);
            let is_one_of_many = run.team.samples_of(member.definition) > 1;
            (*member, if is_one_of_many { task.on_copy(*number as usize) } else { task })
        },
    );
    let (tasks, mut outputs) = (tasks.collect(), Vec::new());
    for mut spoken in run.speak_all(tasks).await {
        spoken.is_optional |= is_forgiving;
        outputs.push(run.judge(spoken));
    }
    outputs
}

impl Team {
    /// What is equal in two answers that agree.
    pub(super) fn choice_in(&self, output: &Output) -> Value {
        let plain = |text: &str| Value::from(text.trim().to_lowercase());
        let found = self.answer_key.as_ref().and_then(|key| key.0(&output.text));
        found
            .as_deref()
            .map(plain)
            .or_else(|| output.data.clone())
            .unwrap_or_else(|| plain(&output.text))
    }
}
