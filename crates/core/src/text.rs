//! Small text helpers for errors and limits.

use std::borrow::Cow;
use std::io;

use serde::Serialize;

use crate::Error;

/// The candidate that `typed` most likely meant, if any is close.
///
/// ```
/// use folkmoot_core::text::nearest;
/// assert_eq!(nearest("Critc", ["worker", "critic"]), Some("critic"));
/// assert_eq!(nearest("zebra", ["worker", "critic"]), None);
/// assert_eq!(nearest("team", ["temperature"]), None);
/// ```
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = excerpt(typed, 200).to_lowercase();
    let closeness = |name: &str| strsim::jaro_winkler(&typed, &name.to_lowercase());
    // A shared start alone scores high, as `team` does for `temperature`.
    let is_near = |name: &str| {
        strsim::normalized_damerau_levenshtein(&typed, name) >= 0.5
            || name.starts_with(&typed)
            || typed.starts_with(name)
    };
    candidates
        .into_iter()
        .map(|name| (closeness(name), name))
        .filter(|(score, name)| *score >= 0.75 && is_near(&name.to_lowercase()))
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| name)
}

/// The end of an error about an unknown name: the nearest candidate, or else the first few.
pub fn suggest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 24;
    let candidates: Vec<&str> = candidates.into_iter().collect();
    if let Some(name) = nearest(typed, candidates.iter().copied()) {
        return format!("did you mean `{name}`?");
    }
    let listed: Vec<String> =
        candidates.iter().take(LISTED).map(|name| format!("`{name}`")).collect();
    match candidates.len() {
        0 => "there are none".to_owned(),
        1..=LISTED => format!("use one of {}", listed.join(", ")),
        all => format!("use one of {} and {} more", listed.join(", "), all - LISTED),
    }
}

/// The one of `all` that is called `typed`, in any letter case and with `-` or `_`.
///
/// ```
/// use folkmoot_core::text::choose;
/// let mode = |typed| choose(typed, "mode", &["read-only", "write"], |name| name);
/// assert_eq!(mode(" Read_Only"), Ok("read-only"));
/// assert_eq!(mode("wirte").unwrap_err().to_string(), "`wirte` is not a mode; did you mean `write`?");
/// ```
pub fn choose<T: Copy>(
    typed: &str,
    what: &str,
    all: &[T],
    name: impl Fn(T) -> &'static str,
) -> Result<T, Error> {
    let plain = |text: &str| text.trim().to_ascii_lowercase().replace('_', "-");
    all.iter().copied().find(|value| plain(name(*value)) == plain(typed)).ok_or_else(|| {
        let hint = suggest(typed, all.iter().copied().map(name));
        Error::Invalid(format!("`{}` is not a {what}; {hint}", excerpt(typed, 60)))
    })
}

/// The first `max_chars` characters, with `…` where more followed.
pub fn excerpt(text: &str, max_chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// The start and the end of `text`, which is where a build or a test run says most. Past
/// `max_bytes`, the middle gives way to a line that `notice` makes from its [`grouped`] size.
///
/// ```
/// use folkmoot_core::text::both_ends;
/// assert_eq!(both_ends("abcd", 4, |bytes| bytes), "abcd");
/// assert_eq!(both_ends("aébcdef", 4, |bytes| format!("[{bytes}]")), "a\n[5]\nef");
/// ```
pub fn both_ends(text: &str, max_bytes: usize, notice: impl FnOnce(String) -> String) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(max_bytes / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - max_bytes / 2)..];
    let left_out = grouped((text.len() - start.len() - end.len()) as u64);
    format!("{start}\n{}\n{end}", notice(left_out))
}

/// `json` with U+FFFD for each escape that is half of a character. JavaScript writes those when it
/// cuts a text, and `serde_json` refuses them.
///
/// ```
/// use folkmoot_core::text::whole_characters;
/// assert_eq!(whole_characters(r#""\ud83d\ude00 \\ud83d \ud83d""#), r#""\ud83d\ude00 \\ud83d \ufffd""#);
/// ```
pub fn whole_characters(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = match unit(at) {
            Some(0xd800..0xdc00) if matches!(unit(at + 6), Some(0xdc00..0xe000)) => at + 12,
            Some(0xd800..0xe000) => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    mended
}

/// A count with thousands separators, such as `300,000`.
pub fn grouped(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1_000), count % 1_000),
    }
}

/// The length of `value` as compact JSON, without building it.
pub fn json_len(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    // What cannot be serialised cannot be sent either, so its length does not matter.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}
