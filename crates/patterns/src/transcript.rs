//! Putting several members' words into one text.

/// Something that a member said, under a heading.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) heading: String,
    pub(crate) text: String,
}

impl Entry {
    pub(crate) fn new(heading: impl Into<String>, text: impl Into<String>) -> Self {
        Self { heading: heading.into(), text: text.into() }
    }
}

/// What the entries say, without the headings, whose wording may change.
pub(crate) fn texts<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<&'a str> {
    entries.into_iter().map(|entry| entry.text.as_str()).collect()
}

/// A prompt: the request, then what others said, then what to do. Each speaker's words stand in a
/// tag that they cannot close, so that nobody can pass for another.
pub(crate) fn prompt(request: &str, said: &[Entry], instruction: &str) -> String {
    let quoted = said.iter().map(|Entry { heading, text }| {
        let speaker = heading.replace(['"', '<', '>', '\n', '\r'], " ");
        let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("(no answer)");
        format!("<said by=\"{speaker}\">\n{}\n</said>", inert(text))
    });
    let parts = [request.to_owned()].into_iter().chain(quoted).chain([instruction.to_owned()]);
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// `text` with `&lt;` for each `<` that could open or close such a tag.
pub(crate) fn inert(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut safe = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let name = piece.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '>').get(..4);
        safe.extend([
            if name.is_some_and(|it| it.eq_ignore_ascii_case("said")) { "&lt;" } else { "<" },
            piece,
        ]);
    }
    safe
}

/// The entries under their headings, for people to read; `None` if there are none.
pub(crate) fn join<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Option<String> {
    let sections = entries.into_iter().map(|Entry { heading, text }| match text.trim() {
        "" => format!("## {heading}\n(no answer)"),
        text => format!("## {heading}\n{text}"),
    });
    sections.reduce(|joined, section| joined + "\n\n" + &section)
}

/// The latest `max_chars` characters of the entries' texts.
pub(crate) fn latest(entries: &[Entry], mut max_chars: usize) -> Vec<Entry> {
    let mut kept = Vec::new();
    for entry in entries.iter().rev() {
        let chars = entry.text.chars().count();
        if chars <= max_chars {
            kept.push(entry.clone());
            max_chars -= chars;
            continue;
        }
        if max_chars > 0 {
            let tail: String = entry.text.chars().skip(chars - max_chars).collect();
            kept.push(Entry::new(format!("{} (start cut)", entry.heading), tail));
        }
        break;
    }
    kept.reverse();
    kept
}

/// Cuts the longest entries at their ends until the texts fit in `max_bytes`, so that every
/// speaker is still heard.
pub(crate) fn shorten(entries: &mut [Entry], mut max_bytes: usize) {
    let mut by_length: Vec<&mut Entry> = entries.iter_mut().collect();
    by_length.sort_by_key(|entry| entry.text.len());
    for (others, entry) in (1..=by_length.len()).rev().zip(by_length) {
        let end = entry.text.floor_char_boundary(max_bytes / others);
        max_bytes -= end;
        if end < entry.text.len() {
            entry.text.replace_range(end.., "…");
        }
    }
}
