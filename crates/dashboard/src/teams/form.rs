//! The keys of a team file that the form shows, and changing them while all else stays as written.

use folkmoot::text::suggest;
use serde_json::{Value as Json, json};
use toml_edit::{
    Array, ArrayOfTables, DocumentMut, InlineTable, Item, RawString, Table, TableLike, Value,
};

use super::{Settings, comments};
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
    "samples",
    "answer_pattern",
    "accept.agree",
    "accept",
    "sandbox",
    "enforcement",
];
const BUDGET: &[&str] = &["max_tokens", "max_cost_usd", "max_calls", "max_seconds", "max_members"];
const AGENT: &[&str] = &[
    "name",
    "role",
    "description",
    "team",
    "a2a",
    "system",
    "system_file",
    "model",
    "reasoning",
    "profile",
    "tools",
    "ask_before",
    "handoffs",
    "subagents",
    "output_schema",
    "for_each",
    "max_parallel",
    "samples",
    "accept.agree",
    "budget.max_tokens",
    "budget.max_cost_usd",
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
        let value = |key: &str| match key.split_once('.') {
            Some((outer, inner)) => table.get(outer)?.get(inner)?.as_value(),
            None => table.get(key)?.as_value(),
        };
        keys.iter().filter_map(|key| Some(((*key).to_owned(), to_json(value(key)?)?))).collect()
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
    let of_agents = of_agents
        .filter(|key| !AGENT.iter().any(|it| it.split('.').next() == Some(key)))
        .map(|it| format!("agents.{it}"));
    let keys: std::collections::BTreeSet<_> = of_team.map(str::to_owned).chain(of_agents).collect();
    keys.into_iter().collect()
}

/// Sets the keys that `changes` has, and removes those that are null in it.
pub(super) fn apply(document: &mut DocumentMut, changes: &Settings) -> Result<()> {
    comments::give_endings_to_their_tables(document);
    for (key, change) in in_order(changes, TEAM) {
        let orphans = match (key.as_str(), change) {
            ("budget", Json::Object(caps))
                if document.contains_key(key) || caps.values().any(|it| !it.is_null()) =>
            {
                let budget = document.entry(key).or_insert(toml_edit::table());
                let orphans =
                    fill(budget.as_table_like_mut().ok_or_else(|| misshapen(key))?, BUDGET, caps)?;
                keep_within(budget, orphans)
            }
            ("budget", Json::Object(_)) => continue,
            ("agents", Json::Array(agents)) => {
                set_agents(document.entry(key).or_insert(toml_edit::array()), agents)?
            }
            ("budget" | "agents", _) => return Err(misshapen(key)),
            _ => set(document.as_table_mut(), TEAM, key, change)?,
        };
        if !document.get_values().is_empty() {
            comments::append(document.as_table_mut(), &orphans);
        } else if !orphans.is_empty() {
            let own = document
                .decor()
                .prefix()
                .and_then(RawString::as_str)
                .unwrap_or_default()
                .to_owned();
            document.decor_mut().set_prefix(own + &orphans);
        }
    }
    Ok(())
}

/// Lines of comments whose key is gone, and which no other key of their table has taken.
type Orphans = String;

fn fill(table: &mut dyn TableLike, keys: &[&str], changes: &Settings) -> Result<Orphans> {
    let changes = in_order(changes, keys).filter(|(key, _)| keys != AGENT || *key != WAS);
    changes.map(|(key, change)| set(table, keys, key, change)).collect()
}

/// Keeps `orphans` at the end of the table `item`, or gives them back if it has no lines of its own.
fn keep_within(item: &mut Item, orphans: Orphans) -> Orphans {
    match item {
        Item::Table(table) if !table.is_dotted() && !table.is_implicit() => {
            comments::append(table, &orphans)
        }
        _ => return orphans,
    }
    Orphans::new()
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

fn set_agents(item: &mut Item, agents: &[Json]) -> Result<Orphans> {
    let origin = |agent: &Json| agent[WAS].as_u64().and_then(|was| usize::try_from(was).ok());
    let fill = |table: &mut dyn TableLike, agent: &Json| {
        fill(table, AGENT, agent.as_object().ok_or_else(|| misshapen("agents"))?)
    };
    let unknown = |was| Problem::bad_input(format!("the file has no agent at `was` = {was}"));
    let is_in_place = |count| agents.iter().map(origin).eq((0..count).map(Some));
    let mut orphans = Orphans::new();
    match item {
        Item::ArrayOfTables(old) => {
            let (first, mut new) = (old.get(0).and_then(Table::position), ArrayOfTables::new());
            for agent in agents {
                let kept = origin(agent).map(|was| old.get(was).cloned().ok_or(unknown(was)));
                let mut table = kept.transpose()?.unwrap_or_default();
                let own = fill(&mut table, agent)?;
                comments::append(&mut table, &own);
                if !is_in_place(old.len()) {
                    place(&mut table, first);
                }
                new.push(table);
            }
            let gone = old
                .iter()
                .enumerate()
                .filter(|(at, _)| agents.iter().all(|it| origin(it) != Some(*at)));
            orphans.extend(gone.map(|(_, table)| comments::floating_above(table)));
            *old = new;
        }
        Item::Value(Value::Array(list)) => {
            let mut items = Vec::new();
            for agent in agents {
                let table =
                    |was| list.get(was).and_then(Value::as_inline_table).ok_or(unknown(was));
                let mut table = origin(agent).map(table).transpose()?.cloned().unwrap_or_default();
                let keys = table.len();
                orphans += &fill(&mut table, agent)?;
                if table.len() != keys && is_on_one_line(&table) {
                    table.fmt();
                }
                items.push((Value::from(table), origin(agent)));
            }
            if is_in_place(list.len()) {
                list.iter_mut().zip(items).for_each(|(old, (new, _))| *old = new);
            } else {
                *list = comments::relisted(list, items);
            }
        }
        _ => return Err(misshapen("agents")),
    }
    Ok(orphans)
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

fn is_on_one_line(table: &InlineTable) -> bool {
    !Value::from(table.clone()).decorated("", "").to_string().contains('\n')
}

fn set(table: &mut dyn TableLike, keys: &[&str], key: &str, change: &Json) -> Result<Orphans> {
    if !keys.contains(&key) {
        let hint = suggest(key, keys.iter().copied());
        return Err(Problem::bad_input(format!("`{key}` cannot be set from here; {hint}")));
    }
    if let Some((outer, inner)) = key.split_once('.') {
        let item = table.entry(outer).or_insert(Value::from(InlineTable::new()).into());
        let within = item.as_table_like_mut().ok_or_else(|| misshapen(outer))?;
        let orphans = set(within, &[inner], inner, change)?;
        return Ok(if within.is_empty() {
            orphans + &remove(table, outer)
        } else {
            keep_within(item, orphans)
        });
    }
    if change.is_null() {
        return Ok(remove(table, key));
    }
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => *old = changed(old, change).ok_or_else(|| misshapen(key))?,
        None => drop(table.insert(key, to_toml(change).ok_or_else(|| misshapen(key))?.into())),
    }
    Ok(Orphans::new())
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
    let (Value::Array(old), Json::Array(items)) = (old, change) else {
        let mut new = to_toml(change)?;
        *new.decor_mut() = old.decor().clone();
        return Some(new);
    };
    let mut origins: Vec<Option<usize>> = Vec::new();
    for item in items {
        let mut unused = old.iter().enumerate().filter(|(at, _)| !origins.contains(&Some(*at)));
        origins.push(unused.find(|(_, old)| is_same(old, item)).map(|(at, _)| at));
    }
    let mut new = Vec::new();
    for (at, item) in items.iter().enumerate() {
        let value = origins[at].and_then(|was| old.get(was).cloned()).or_else(|| to_toml(item))?;
        // A new item where an old one stood is that one reworded.
        let place = at.checked_sub(1).map_or(Some(0), |before| Some(origins[before]? + 1));
        origins[at] =
            origins[at].or(place.filter(|it| *it < old.len() && !origins.contains(&Some(*it))));
        new.push((value, origins[at]));
    }
    Some(comments::relisted(old, new).into())
}

/// Removes `key`. Comments above, beside and within it, which may be about the whole file, go to the
/// next key.
fn remove(table: &mut dyn TableLike, key: &str) -> Orphans {
    let text = |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or("").to_owned();
    let above = text(table.key(key).and_then(|it| it.leaf_decor().prefix()));
    let values = table.iter().filter(|(_, item)| item.is_value()).map(|(key, _)| key.to_owned());
    let next = values.skip_while(|it| it != key).nth(1);
    let own = match table.remove(key) {
        Some(Item::Value(value)) => comments::within(&value),
        Some(Item::Table(gone)) => comments::lines_of(&format!(
            "{}\n{}",
            text(gone.decor().prefix()),
            text(gone.decor().suffix())
        )),
        _ => String::new(),
    };
    let lines = if above.contains('#') {
        above.trim_end_matches([' ', '\t']).to_owned() + &own
    } else {
        own
    };
    let Some(mut next) = next.and_then(|next| table.key_mut(&next)).filter(|_| !lines.is_empty())
    else {
        return lines;
    };
    let prefix = lines + &text(next.leaf_decor().prefix());
    next.leaf_decor_mut().set_prefix(prefix);
    Orphans::new()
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
mod tests;
