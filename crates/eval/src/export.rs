//! Results as CSV, JUnit and HTML. What a model or a user wrote stays text in each.

mod html;
mod junit;
mod plot;

use crate::CaseResult;
use crate::cases::text_of;

/// The columns of a result in CSV, as pointers into its line of JSON.
const COLUMNS: [&str; 8] = [
    "/id",
    "/status",
    "/output",
    "/data",
    "/run_id",
    "/usage/total_tokens",
    "/usage/cost_usd",
    "/error",
];
const SCORE_COLUMNS: [&str; 4] = ["/arm", "/repeat", "/score", "/score_error"];

impl CaseResult {
    /// The header above the rows of [`csv_row`](Self::csv_row).
    #[doc(hidden)]
    pub fn csv_header(is_scored: bool) -> String {
        csv_line(
            columns(is_scored)
                .map(|pointer| pointer.rsplit('/').next().unwrap_or_default().to_owned()),
        )
    }

    /// Its [line](Self::line) as a row of CSV. Text that a spreadsheet would run as a formula has an
    /// apostrophe before it.
    #[doc(hidden)]
    pub fn csv_row(&self, is_scored: bool) -> String {
        let line = self.line(is_scored);
        let cell = |pointer| match line.pointer(pointer).map(text_of).unwrap_or_default() {
            text if text.trim_start().starts_with(['=', '+', '-', '@'])
                && text.parse::<f64>().is_err() =>
            {
                format!("'{text}")
            }
            text => text,
        };
        csv_line(columns(is_scored).map(cell))
    }
}

fn columns(is_scored: bool) -> impl Iterator<Item = &'static str> {
    COLUMNS.into_iter().chain(SCORE_COLUMNS.into_iter().filter(move |_| is_scored))
}

fn csv_line(cells: impl Iterator<Item = String>) -> String {
    // All in quotes, or a spreadsheet that splits at semicolons would find a formula within a cell.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    let written = writer.write_record(cells).ok().and_then(|()| writer.into_inner().ok());
    String::from_utf8_lossy(&written.unwrap_or_default()).into_owned()
}

/// `text` for an element or an attribute of HTML or XML, which has no way to write most control codes.
fn escaped(text: &str) -> String {
    let is_illegal =
        |c: char| (c.is_control() && !"\t\n\r".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    html_escape::encode_quoted_attribute(&text.replace(is_illegal, "\u{fffd}")).into_owned()
}
