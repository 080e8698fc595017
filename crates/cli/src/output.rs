//! Printing. Text from users and models never reaches a terminal as control codes.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use console::{measure_text_width, style};
use folkmoot::app::AppError;
use parking_lot::Mutex;
use serde::Serialize;

/// `text` with every control character but line feed and tab made visible.
pub(crate) fn harmless(text: &str) -> Cow<'_, str> {
    let is_bidi_override = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_harmful = |c: char| (c.is_control() && c != '\n' && c != '\t') || is_bidi_override(c);
    if !text.contains(is_harmful) {
        return text.into();
    }
    let visible =
        |c: char| if is_harmful(c) { c.escape_default().to_string() } else { c.to_string() };
    text.replace("\r\n", "\n").chars().map(visible).collect()
}

/// The start of `text`, harmless and on one line.
pub(crate) fn one_line(text: &str, max_chars: usize) -> String {
    harmless(&folkmoot::text::excerpt(text.trim(), max_chars)).replace(['\n', '\t'], " ")
}

/// Prints a line that is already harmless to stderr, which may be closed.
pub(crate) fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(crate) fn error(message: &str) {
    tell(&format!("{} {}", style("error:").for_stderr().red().bold(), harmless(message)));
}

/// The warnings that have been given, once they are no longer repeated.
static WARNED: Mutex<Option<HashSet<String>>> = Mutex::new(None);

/// From now on gives each warning once, as thousands of runs may have the same one.
pub(crate) fn stop_repeating_warnings() {
    WARNED.lock().get_or_insert_default();
}

pub(crate) fn warning(message: &str) {
    if WARNED.lock().as_mut().is_some_and(|warned| !warned.insert(message.to_owned())) {
        return;
    }
    tell(&format!("{} {}", style("warning:").for_stderr().yellow().bold(), harmless(message)));
}

pub(crate) fn timestamp(unix_ms: u64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(unix_ms.cast_signed()).unwrap_or_default()
}

/// To the second, in this machine's zone.
pub(crate) fn local_time(unix_ms: u64) -> String {
    timestamp(unix_ms).to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

/// Standard output. A reader that goes away, as `head` does, is no error.
pub(crate) struct Out {
    stdout: BufWriter<StdoutLock<'static>>,
    is_terminal: bool,
    is_closed: bool,
}

impl Out {
    /// Runs `print` on standard output, and flushes it.
    pub(crate) fn with(
        print: impl FnOnce(&mut Self) -> Result<(), AppError>,
    ) -> Result<(), AppError> {
        let stdout = io::stdout().lock();
        let mut out = Self {
            is_terminal: stdout.is_terminal(),
            stdout: BufWriter::new(stdout),
            is_closed: false,
        };
        let printed = print(&mut out);
        let flushed = out.stdout.flush();
        printed.and(out.check(flushed))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Prints text and ends its line. A pipe or file gets it byte for byte.
    pub(crate) fn line(&mut self, text: &str) -> Result<(), AppError> {
        let text = text.strip_suffix('\n').unwrap_or(text);
        let text = if self.is_terminal { harmless(text) } else { text.into() };
        let written = writeln!(self.stdout, "{text}");
        self.check(written)
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> Result<(), AppError> {
        let json =
            serde_json::to_string(value).map_err(|error| AppError::System(error.to_string()))?;
        self.line(&json)
    }

    /// Prints rows in aligned columns.
    pub(crate) fn table<const N: usize>(&mut self, rows: &[[String; N]]) -> Result<(), AppError> {
        let rows: Vec<[String; N]> =
            rows.iter().map(|row| row.each_ref().map(|cell| one_line(cell, 1_000))).collect();
        let width = |column: usize| {
            rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..N).map(width).collect();
        for row in &rows {
            let pad = |(cell, width): (&String, &usize)| {
                format!("{cell}{}  ", " ".repeat(width - measure_text_width(cell)))
            };
            self.line(row.iter().zip(&widths).map(pad).collect::<String>().trim_end())?;
        }
        Ok(())
    }

    fn check(&mut self, written: io::Result<()>) -> Result<(), AppError> {
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.is_closed = true,
            Err(error) => return Err(AppError::System(format!("cannot write to stdout: {error}"))),
            Ok(()) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::harmless;

    #[test]
    fn escape_codes_are_shown_and_not_obeyed() {
        assert_eq!(harmless("a\u{1b}[2J\r\nb\rc\u{202e}"), "a\\u{1b}[2J\nb\\rc\\u{202e}");
    }
}
