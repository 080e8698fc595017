//! The keys of a team file that the form shows, and changing them while all else stays as written.

use folkmoot::text::suggest;
use serde_json::{Value as Json, json};
use toml_edit::{
    Array, ArrayOfTables, DocumentMut, InlineTable, Item, RawString, Table, TableLike, Value,
};

use super::Settings;
use crate::problem::{Problem, Result};

const TEAM: &[&str] = &[
    "name",
    "description",
    "draft",
    "pattern",
    "model",
    "rounds",
    "pass_full_context",
    "context_char_budget",
    "default_specialist",
    "classifier_prompt",
    "enforcement",
];
const BUDGET: &[&str] = &["max_tokens", "max_cost_usd", "max_calls", "max_seconds", "max_members"];
const AGENT: &[&str] = &[
    "name",
    "role",
    "system",
    "model",
    "profile",
    "tools",
    "ask_before",
    "keywords",
    "specialties",
    "retries",
    "optional",
    "failure_markers",
    "max_output_tokens",
    "enforcement",
];
/// The position that an agent has in the file, by which it keeps its comments and other keys.
const WAS: &str = "was";

pub(super) fn settings(document: &DocumentMut) -> Settings {
    let pick = |table: &dyn TableLike, keys: &[&str]| -> Settings {
        let shown = table.iter().filter(|(key, _)| keys.contains(key));
        shown.filter_map(|(key, item)| Some((key.to_owned(), to_json(item.as_value()?)?))).collect()
    };
    let budget = document.get("budget").and_then(Item::as_table_like);
    let agents = agents(document).into_iter().enumerate().map(|(position, agent)| {
        let mut agent = pick(agent, AGENT);
        agent.insert(WAS.to_owned(), position.into());
        agent
    });
    let mut settings = pick(document.as_table(), TEAM);
    settings.insert("budget".into(), budget.map(|it| pick(it, BUDGET)).unwrap_or_default().into());
    settings.insert("agents".into(), agents.collect());
    settings
}

pub(super) fn other_keys(document: &DocumentMut) -> Vec<String> {
    let is_shown = |key: &&str| TEAM.contains(key) || ["budget", "agents"].contains(key);
    let of_team = document.iter().map(|(key, _)| key).filter(|key| !is_shown(key));
    let of_agents = agents(document).into_iter().flat_map(|agent| agent.iter().map(|(key, _)| key));
    let of_agents = of_agents.filter(|key| !AGENT.contains(key)).map(|it| format!("agents.{it}"));
    let keys: std::collections::BTreeSet<_> = of_team.map(str::to_owned).chain(of_agents).collect();
    keys.into_iter().collect()
}

/// Sets the keys that `changes` has, and removes those that are null in it.
pub(super) fn apply(document: &mut DocumentMut, changes: &Settings) -> Result<()> {
    for (key, change) in in_order(changes, TEAM) {
        match (key.as_str(), change) {
            ("budget", Json::Object(caps)) => {
                if document.contains_key(key) || caps.values().any(|cap| !cap.is_null()) {
                    let budget = document.entry(key).or_insert(toml_edit::table());
                    let budget = budget.as_table_like_mut().ok_or_else(|| misshapen(key))?;
                    in_order(caps, BUDGET)
                        .try_for_each(|(key, cap)| set(budget, BUDGET, key, cap))?;
                }
            }
            ("agents", Json::Array(agents)) => {
                let item = document.entry(key).or_insert(toml_edit::array());
                set_agents(item, agents)?;
            }
            ("budget" | "agents", _) => return Err(misshapen(key)),
            _ => set(document.as_table_mut(), TEAM, key, change)?,
        }
    }
    Ok(())
}

/// New keys are written in the order of `keys`, and not that in which they were typed.
fn in_order<'a>(
    changes: &'a Settings,
    keys: &[&str],
) -> std::vec::IntoIter<(&'a String, &'a Json)> {
    let mut changes: Vec<_> = changes.iter().collect();
    changes.sort_by_key(|(key, _)| keys.iter().position(|it| it == key));
    changes.into_iter()
}

fn agents(document: &DocumentMut) -> Vec<&dyn TableLike> {
    let nth = |position: usize| document.get("agents")?.get(position)?.as_table_like();
    (0..).map_while(nth).collect()
}

fn set_agents(item: &mut Item, agents: &[Json]) -> Result<()> {
    let origin = |agent: &Json| agent[WAS].as_u64().and_then(|was| usize::try_from(was).ok());
    let fill = |table: &mut dyn TableLike, agent: &Json| {
        let changes = agent.as_object().ok_or_else(|| misshapen("agents"))?;
        let mut changes = in_order(changes, AGENT).filter(|(key, _)| *key != WAS);
        changes.try_for_each(|(key, change)| set(table, AGENT, key, change))
    };
    let unknown = |was| Problem::bad_input(format!("the file has no agent at `was` = {was}"));
    match item {
        Item::ArrayOfTables(old) => {
            let is_in_place = agents.iter().map(origin).eq((0..old.len()).map(Some));
            let first = old.get(0).and_then(Table::position);
            let mut new = ArrayOfTables::new();
            for agent in agents {
                let kept = origin(agent).map(|was| old.get(was).cloned().ok_or(unknown(was)));
                let mut table = kept.transpose()?.unwrap_or_default();
                fill(&mut table, agent)?;
                if !is_in_place {
                    place(&mut table, first);
                }
                new.push(table);
            }
            *old = new;
        }
        Item::Value(Value::Array(list)) => {
            let old = list.clone();
            list.clear();
            for agent in agents {
                let table = |was| old.get(was).and_then(Value::as_inline_table).ok_or(unknown(was));
                let mut table = origin(agent).map(table).transpose()?.cloned();
                fill(table.get_or_insert_with(InlineTable::new), agent)?;
                list.extend(table);
            }
        }
        _ => return Err(misshapen("agents")),
    }
    Ok(())
}

/// Tables that share a position are written in the order in which they are nested and listed.
fn place(table: &mut Table, position: Option<isize>) {
    table.set_position(position);
    for (_, item) in table.iter_mut() {
        match item {
            Item::Table(inner) => place(inner, position),
            Item::ArrayOfTables(list) => list.iter_mut().for_each(|inner| place(inner, position)),
            _ => {}
        }
    }
}

fn set(table: &mut dyn TableLike, keys: &[&str], key: &str, change: &Json) -> Result<()> {
    if !keys.contains(&key) {
        let hint = suggest(key, keys.iter().copied());
        return Err(Problem::bad_input(format!("`{key}` cannot be set from here; {hint}")));
    }
    if change.is_null() {
        remove(table, key);
        return Ok(());
    }
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => *old = changed(old, change).ok_or_else(|| misshapen(key))?,
        None => drop(table.insert(key, to_toml(change).ok_or_else(|| misshapen(key))?.into())),
    }
    Ok(())
}

/// `old` with the value of `change`. What it already had keeps its spelling and comments.
fn changed(old: &Value, change: &Json) -> Option<Value> {
    let is_same = |old: &Value, new: &Json| match to_json(old) {
        Some(old) if old.is_number() => old.as_f64() == new.as_f64(),
        old => old.as_ref() == Some(new),
    };
    if is_same(old, change) {
        return Some(old.clone());
    }
    if let (Value::Array(old), Json::Array(items)) = (old, change) {
        let mut list = old.clone();
        list.clear();
        for item in items {
            let kept = old.iter().find(|old| is_same(old, item)).cloned();
            list.push_formatted(kept.or_else(|| to_toml(item))?);
        }
        return Some(list.into());
    }
    let mut new = to_toml(change)?;
    *new.decor_mut() = old.decor().clone();
    Some(new)
}

/// Removes `key`. Comments above and beside it, which may be about the whole file, go to a neighbour.
fn remove(table: &mut dyn TableLike, key: &str) {
    let text = |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or("").to_owned();
    let above = text(table.key(key).and_then(|it| it.leaf_decor().prefix()));
    let beside = text(table.get(key).and_then(Item::as_value).and_then(|it| it.decor().suffix()));
    let values = table.iter().filter(|(_, item)| item.is_value());
    let keys: Vec<String> = values.map(|(key, _)| key.to_owned()).collect();
    table.remove(key);
    let comments = above + beside.trim_start();
    let Some(at) = keys.iter().position(|it| it == key).filter(|_| comments.contains('#')) else {
        return;
    };
    let comments = comments.trim_end_matches([' ', '\t']);
    if let Some(mut next) = keys.get(at + 1).and_then(|next| table.key_mut(next)) {
        let line_end = if comments.ends_with('\n') { "" } else { "\n" };
        let own = text(next.leaf_decor().prefix());
        next.leaf_decor_mut().set_prefix(format!("{comments}{line_end}{own}"));
    } else if let Some(previous) =
        keys[..at].last().and_then(|it| table.get_mut(it)?.as_value_mut())
    {
        let own = text(previous.decor().suffix());
        previous.decor_mut().set_suffix(format!("{own}\n{}", comments.trim_end()));
    }
}

fn to_json(value: &Value) -> Option<Json> {
    Some(match value {
        Value::String(text) => json!(text.value()),
        Value::Integer(number) => json!(number.value()),
        Value::Float(number) => json!(number.value()),
        Value::Boolean(flag) => json!(flag.value()),
        Value::Array(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        Value::Datetime(_) | Value::InlineTable(_) => return None,
    })
}

fn to_toml(value: &Json) -> Option<Value> {
    Some(match value {
        Json::String(text) => text.into(),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => {
            number.as_i64().map(Value::from).or(number.as_f64().map(Value::from))?
        }
        Json::Array(items) => items.iter().map(Json::as_str).collect::<Option<Array>>()?.into(),
        Json::Null | Json::Object(_) => return None,
    })
}

fn misshapen(key: &str) -> Problem {
    Problem::bad_input(format!("`{key}` has the wrong shape, in the request or in the file"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FILE: &str = r#"# About the file.
draft = true
pattern = 'Debate'   # beside
rounds = 2

[budget]
max_cost_usd = 2.0
# Enough for a week.
max_tokens = 300_000

# The first.
[[agents]]
name = "a"
keywords = [
  # Why x.
  "x",
]
temperature = 0.5

[agents.guardrails.input]
max_chars = 9

# The second.
[[agents]]
name = "b"

[tools.t]
command = ["t"]
"#;

    fn edited(text: &str, changes: &Json) -> String {
        let mut document: DocumentMut = text.parse().unwrap();
        apply(&mut document, changes.as_object().unwrap()).unwrap();
        document.to_string()
    }

    #[test]
    fn sending_the_settings_back_changes_no_byte() {
        for text in [FILE, "agents = [\n  # One.\n  { name = 'a' },\n]\n"] {
            assert_eq!(edited(text, &settings(&text.parse().unwrap()).into()), text);
        }
        assert_eq!(edited(FILE, &json!({"budget": {"max_cost_usd": 2}})), FILE);
    }

    #[test]
    fn an_agent_moves_with_its_comments_and_other_keys() {
        let agents = json!([{"was": 1}, {"name": "new"}, {"was": 0, "name": "renamed"}]);
        let text = edited(FILE, &json!({"agents": agents}));
        let order = ["# The second.", "\"new\"", "# The first.", "renamed", "max_chars", "[tools"];
        assert!(order.map(|it| text.find(it).unwrap()).is_sorted(), "{text}");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_edit_reads_back_and_keeps_every_comment(
            system in any::<String>(),
            removed in proptest::sample::subsequence(vec!["draft", "pattern", "rounds"], 0..=2),
            max_tokens in any::<Option<u32>>(),
            order in Just(vec![0, 1]).prop_shuffle(),
        ) {
            let agent = |was| json!({"was": was, "system": system, "keywords": ["x", system]});
            let agents: Vec<_> = order.into_iter().map(agent).collect();
            let mut changes = json!({"budget": {"max_tokens": max_tokens}, "agents": agents});
            removed.iter().for_each(|key| changes[key] = Json::Null);
            let text = edited(FILE, &changes);
            let after = Json::from(settings(&text.parse().unwrap()));
            prop_assert_eq!(&after["agents"][1]["system"], &json!(system));
            prop_assert_eq!(&after["budget"]["max_tokens"], &json!(max_tokens));
            prop_assert!(removed.iter().all(|key| after[key].is_null()));
            for comment in FILE.lines().filter_map(|line| line.split_once('#')) {
                prop_assert!(text.contains(comment.1), "{text}");
            }
        }
    }
}
