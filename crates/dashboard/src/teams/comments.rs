//! Keeping each comment of a team file with what it is about.
//!
//! The parser gives a comment to whatever follows it. People write one beside or below what they mean.

use toml_edit::{Array, DocumentMut, Item, RawString, Table, Value};

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

/// The lines of `trivia` that are comments, each with its line break.
pub(super) fn lines_of(trivia: &str) -> String {
    trivia
        .lines()
        .filter(|line| line.contains('#'))
        .map(|line| format!("{}\n", line.trim()))
        .collect()
}

/// Every comment beside and within `value`.
pub(super) fn within(value: &Value) -> String {
    let inner = match value {
        Value::Array(items) => {
            items.iter().map(within).collect::<String>() + &lines_of(text(Some(items.trailing())))
        }
        _ => String::new(),
    };
    lines_of(text(value.decor().prefix())) + &inner + &lines_of(text(value.decor().suffix()))
}

/// Puts whole `lines` below the last key of `table`, where they move with it.
pub(super) fn append(table: &mut Table, lines: &str) {
    let Some(lines) = lines.strip_suffix('\n') else { return };
    let has_values = !table.get_values().is_empty();
    let decor = match last_value(table).filter(|_| has_values) {
        Some(value) => value.decor_mut(),
        None => table.decor_mut(),
    };
    let own = text(decor.suffix()).to_owned();
    decor.set_suffix(format!("{own}\n{lines}"));
}

fn last_value(table: &mut Table) -> Option<&mut Value> {
    let is_written_here = |item: &Item| {
        item.is_value() || item.as_table().is_some_and(|it| it.is_dotted() && !it.is_empty())
    };
    match table.iter_mut().map(|(_, item)| item).filter(|item| is_written_here(item)).last()? {
        Item::Table(dotted) => last_value(dotted),
        item => item.as_value_mut(),
    }
}

/// Gives each table the comments that end it, such as a key that is commented out. No byte changes.
pub(super) fn give_endings_to_their_tables(document: &mut DocumentMut) {
    let mut prefixes = Vec::new();
    visit(document.as_table_mut(), &mut |table| {
        prefixes.push((table.position(), text(table.decor().prefix()).to_owned()))
    });
    prefixes.sort();
    let trailing = text(Some(document.trailing())).to_owned();
    let has_root = !document.get_values().is_empty();
    let following = prefixes
        .iter()
        .map(|(_, prefix)| ending_in(prefix, false))
        .chain([ending_in(&trailing, true)]);
    // The first is the ending of the keys above all tables, if there are any.
    let mut endings: Vec<&str> = following.collect();
    endings.iter_mut().take(usize::from(!has_root)).for_each(|ending| *ending = "");

    append(document.as_table_mut(), endings[0]);
    visit(document.as_table_mut(), &mut |table| {
        let at = prefixes.partition_point(|(position, _)| *position < table.position());
        table.decor_mut().set_prefix(&prefixes[at].1[endings[at].len()..]);
        append(table, endings[at + 1]);
    });
    document.set_trailing(&trailing[endings[prefixes.len()].len()..]);
}

/// Visits the tables that have a header in the file.
fn visit(table: &mut Table, look: &mut impl FnMut(&mut Table)) {
    for (_, item) in table.iter_mut() {
        let tables: Vec<&mut Table> = match item {
            Item::Table(inner) => vec![inner],
            Item::ArrayOfTables(list) => list.iter_mut().collect(),
            _ => continue,
        };
        for inner in tables {
            if !inner.is_implicit() && !inner.is_dotted() && inner.position().is_some() {
                look(inner);
            }
            visit(inner, look);
        }
    }
}

/// The start of what stands between two tables that belongs to the first: the comments right below it,
/// unless they are right above the second too, and in any case the keys that are commented out.
fn ending_in(between: &str, is_at_end: bool) -> &str {
    let is_key = |line: &str| {
        let key = line.trim().trim_start_matches('#').split_once('=').map(|(key, _)| key.trim());
        key.is_some_and(|key| {
            !key.is_empty() && key.chars().all(|it| it.is_alphanumeric() || "_-.\"".contains(it))
        })
    };
    let lines = Vec::from_iter(between.split_inclusive('\n').filter(|line| line.ends_with('\n')));
    let first_blank = lines.iter().position(|line| line.trim().is_empty());
    let adjoining = first_blank.unwrap_or(if is_at_end { lines.len() } else { 0 });
    let keys = lines[adjoining..].iter().take_while(|line| line.trim().is_empty() || is_key(line));
    let mut count = adjoining + keys.count();
    while count > 0 && lines[count - 1].trim().is_empty() {
        count -= 1;
    }
    &between[..lines[..count].iter().map(|line| line.len()).sum()]
}

/// The comments above `table` that a blank line parts from it, such as the heading of a section.
pub(super) fn floating_above(table: &Table) -> &str {
    let above = text(table.decor().prefix());
    above.rfind("\n\n").map(|end| &above[..=end]).filter(|it| it.contains('#')).unwrap_or_default()
}

/// `old` with these items, each with the position of the item whose comments it takes. The comments of
/// an item that is gone stay, on lines of their own.
pub(super) fn relisted(old: &Array, items: Vec<(Value, Option<usize>)>) -> Array {
    let prefixes =
        old.iter().map(|item| text(item.decor().prefix())).chain([text(Some(old.trailing()))]);
    let suffixes = [""].into_iter().chain(old.iter().map(|item| text(item.decor().suffix())));
    let gaps =
        Vec::from_iter(suffixes.zip(prefixes).map(|(suffix, prefix)| format!("{suffix}{prefix}")));
    let mut new = Array::new();
    *new.decor_mut() = old.decor().clone();
    if gaps.iter().all(|gap| !gap.contains('\n')) {
        new.extend(items.into_iter().map(|(item, _)| item));
        new.fmt();
        return new;
    }

    // Each gap starts beside the item before it, and goes on above the next.
    let parts = |at: usize| gaps[at].split_once('\n').unwrap_or_default();
    let last_line = |at: usize| gaps[at].rsplit_once('\n').map(|(_, line)| line);
    let above =
        |at: usize| parts(at).1.strip_suffix(last_line(at).unwrap_or_default()).unwrap_or_default();
    let indent = (0..old.len()).find_map(last_line).unwrap_or("  ");
    let kept = Vec::from_iter(items.iter().filter_map(|(_, was)| *was));
    let orphans_before = |at: usize| {
        let gone = (0..at).rev().take_while(|earlier| !kept.contains(earlier)).collect::<Vec<_>>();
        let comments =
            gone.into_iter().rev().map(|at| lines_of(above(at)) + &lines_of(parts(at + 1).0));
        comments
            .collect::<String>()
            .lines()
            .map(|line| format!("{indent}{line}\n"))
            .collect::<String>()
    };
    let mut beside = parts(0).0;
    for (item, was) in items {
        let lines = was.map(|at| orphans_before(at) + above(at)).unwrap_or_default();
        new.push_formatted(item.decorated(format!("{beside}\n{lines}{indent}"), ""));
        beside = was.map_or("", |at| parts(at + 1).0);
    }
    new.set_trailing_comma(true);
    new.set_trailing(format!("{beside}\n{}{}", orphans_before(old.len()), parts(old.len()).1));
    new
}
