//! A member of a sequence works on each item of a list, with a fresh transcript for each.

use std::future::ready;

use folkmoot_core::Status;
use folkmoot_core::text::grouped;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::Team;
use super::ask::Task;
use super::run::{Output, TeamRun};
use super::seating::ActiveMember;
use crate::prompts;
use crate::transcript::{self, Entry};

/// The outputs in the order of the items: all together, and each by itself.
pub(super) async fn run<'a>(
    run: &TeamRun<'a>,
    member: &ActiveMember<'a>,
    (previous, pointer): (Option<&Output>, &str),
    context: &[Entry],
) -> Option<(Output, Vec<Entry>)> {
    let items = list(run, member, previous, pointer)?;
    let count = items.len().to_string();
    let ask = |position: usize| {
        let (item, number) = (&items[position], position + 1);
        let text = item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        let said = [context, &[Entry::new("the list of items", text)]].concat();
        let instruction =
            run.say(prompts::ITEM, &[("number", &number.to_string()), ("count", &count)]);
        let prompt = transcript::prompt(&run.request.text, &said, &instruction);
        let arguments = json!([run.request.key, transcript::texts(context), item]);
        let spoken = run.speak(member, Task::new("item", arguments, prompt).on_copy(number));
        async move { (position, run.judge(spoken.await)) }
    };
    let started = stream::iter(0..items.len()).take_while(|_| ready(!run.is_halted()));
    let mut outputs: Vec<_> =
        started.map(ask).buffer_unordered(member.definition.max_parallel).collect().await;
    if !items.is_empty() && outputs.iter().all(|(_, output)| output.is_none()) {
        return None;
    }
    outputs.sort_unstable_by_key(|(position, _)| *position);

    let (mut entries, mut data) = (Vec::new(), vec![Value::Null; items.len()]);
    for (position, output) in outputs {
        let heading = format!("{}, item {} of {count}", member.name(), position + 1);
        let Output { text, data: typed, .. } =
            output.unwrap_or(Output { text: "(it failed)".into(), ..Output::default() });
        data[position] = typed.unwrap_or_default();
        entries.push(Entry::new(heading, text));
    }
    if entries.is_empty() {
        entries.push(Entry::new(member.name(), "(there were no items)"));
    }
    let data = member.definition.answer_schema().map(|_| Value::Array(data));
    let text = data.as_ref().map(Value::to_string).or_else(|| transcript::join(&entries))?;
    Some((
        Output { speaker: member.name().to_owned(), text, data, is_partial: run.is_halted() },
        entries,
    ))
}

/// The list at `pointer`. Without one the run fails, and a resume asks for it again.
fn list<'o>(
    run: &TeamRun<'_>,
    member: &ActiveMember<'_>,
    previous: Option<&'o Output>,
    pointer: &str,
) -> Option<&'o [Value]> {
    let found = previous.and_then(|output| output.data.as_ref()?.pointer(pointer)?.as_array());
    let problem = match found {
        Some(items) if items.len() <= Team::MAX_ITEMS => return Some(items),
        Some(_) => format!("over {} items", grouped(Team::MAX_ITEMS as u64)),
        None => "no list".to_owned(),
    };
    let reason = format!(
        "the `for_each` of `{}` finds {problem} at `{pointer}` in the answer before it; have that answer's schema require a list that fits",
        member.name()
    );
    if let Some(session) = previous.and_then(|output| run.member(&output.speaker)?.session()) {
        session.reject_last_turn(&reason);
    }
    run.halt(Status::Failed, reason);
    None
}
