//! Rows in CSV. The header is the first line that has the wanted names, so titles may come first,
//! and it shows which delimiter the file has.

use csv::{ReaderBuilder, StringRecord, Trim};
use regex::Regex;
use serde_json::Value;

use super::reader::{Flaw, Row, is_same_name, missing};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header is looked for.
const HEADER_ROWS: usize = 100;

/// A row that is not blank, with its line and its text.
type Record<'a> = (usize, &'a str, StringRecord);

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Record<'_>> {
    let mut reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(text.as_bytes());
    let (mut start, mut line) = (0, 1);
    let all = std::iter::from_fn(move || {
        let mut record = StringRecord::new();
        reader.read_record(&mut record).ok().filter(|has_read| *has_read)?;
        let end = usize::try_from(reader.position().byte()).ok()?;
        let raw = text.get(std::mem::replace(&mut start, end)..end)?;
        let own = raw.trim_start_matches(['\r', '\n']);
        line += raw.matches('\n').count();
        Some((line - own.matches('\n').count(), own.trim_end_matches(['\r', '\n']), record))
    });
    all.filter(|(_, _, record)| record.iter().any(|cell| !cell.is_empty()))
}

pub(super) fn rows(text: &str, wanted: &[&str]) -> Result<Vec<Row>, Flaw> {
    let lacking = |header: &StringRecord| {
        wanted
            .iter()
            .filter(|name| header.iter().all(|cell| !is_same_name(cell, name)))
            .copied()
            .collect::<Vec<_>>()
    };
    let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
        records(text, delimiter)
            .take(HEADER_ROWS)
            .enumerate()
            .map(move |(position, (line, _, header))| (delimiter, position, line, header))
    });
    let best = candidates.min_by_key(|(_, position, _, header)| {
        let names = header.iter().filter(|cell| !cell.is_empty()).count();
        let lacks = lacking(header).len();
        // With none of the names, the first row of several cells is the likeliest header.
        (lacks, lacks == wanted.len() && names == 1, *position, std::cmp::Reverse(names))
    });
    let Some((delimiter, _, line, header)) = best else { return Ok(Vec::new()) };
    if let Some(name) = lacking(&header).first() {
        return Err((line, missing(name, header.iter().filter(|cell| !cell.is_empty()))));
    }
    if let Some(name) = wanted
        .iter()
        .chain(&["id", "target"])
        .find(|name| header.iter().filter(|cell| is_same_name(cell, name)).count() > 1)
    {
        return Err((line, format!("two columns are called `{name}`; rename one")));
    }
    // In a single column nothing is delimited, and commas are text.
    let delimiter = if header.len() == 1 { 0 } else { delimiter };

    // The crate reads a stray quote as best it can, which may join rows or drop a part of one.
    let cell = format!(r#"(?:"(?:[^"]|"")*" *|[^"\x{delimiter:02x}][^\x{delimiter:02x}]*|)"#);
    let well_quoted = Regex::new(&format!(r"\A{cell}(?:\x{delimiter:02x}{cell})*\z"))
        .map_err(|error| (line, error.to_string()))?;
    let row = |(line, raw, record): Record<'_>| {
        if raw.contains('"') && !well_quoted.is_match(raw) {
            return Err((line, "a quote is not closed where its cell ends; put the whole cell in quotes, and double those within it".to_owned()));
        }
        if record.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let (cells, columns, delimiter) = (record.len(), header.len(), char::from(delimiter));
            return Err((
                line,
                format!(
                    "the row has {cells} cells and the header {columns}; put quotes around a cell that has {delimiter:?}"
                ),
            ));
        }
        let cells = header
            .iter()
            .zip(record.iter().chain(std::iter::repeat("")))
            .filter(|(name, _)| !name.is_empty());
        Ok(Row {
            line,
            fields: cells.map(|(name, cell)| (name.to_owned(), Value::from(cell))).collect(),
        })
    };
    let below = records(text, delimiter).skip_while(|(other, ..)| *other <= line);
    below.filter(|(_, _, record)| *record != header).map(row).collect()
}
