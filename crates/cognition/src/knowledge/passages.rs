//! Cuts a file into passages.

const MAX_LINES: usize = 40;
const MAX_BYTES: usize = 1_500;
/// From these sizes on, a passage ends before the next heading, and the next paragraph.
const SECTION_BYTES: usize = 200;
const PARAGRAPH_BYTES: usize = 700;

/// Lines that neither start nor end with a blank one.
#[derive(Debug, PartialEq)]
pub(super) struct Span {
    /// In a PDF, whose lines are counted from the top of each page.
    pub page: Option<usize>,
    pub first_line: usize,
    pub last_line: usize,
    pub text: String,
}

pub(super) fn cut(text: &str) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        for piece in pieces(line) {
            match spans.last_mut().filter(|span| span.takes(number, piece)) {
                Some(span) => {
                    span.text.extend(std::iter::repeat_n('\n', number - span.last_line));
                    span.text.push_str(piece);
                    span.last_line = number;
                }
                None => {
                    spans.push(Span {
                        page: None,
                        first_line: number,
                        last_line: number,
                        text: piece.into(),
                    });
                }
            }
        }
    }
    spans
}

impl Span {
    fn takes(&self, number: usize, line: &str) -> bool {
        let breaks = number - self.last_line;
        let is_heading = line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
        let enough = match breaks {
            0 => 0,
            1 => MAX_BYTES,
            _ if is_heading => SECTION_BYTES,
            _ => PARAGRAPH_BYTES,
        };
        self.text.len() < enough
            && self.text.len() + breaks + line.len() <= MAX_BYTES
            && number - self.first_line < MAX_LINES
    }
}

/// A line in pieces that fit a passage, cut between words where there are any.
fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut end = rest.floor_char_boundary(MAX_BYTES);
        if end < rest.len() {
            let gap = rest[..end].rfind(|c: char| !c.is_alphanumeric() && c != '_');
            end = gap.filter(|gap| *gap > MAX_BYTES / 2).unwrap_or(end);
        }
        let piece;
        (piece, rest) = rest.split_at(end);
        (!piece.is_empty()).then_some(piece)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn passages_are_bounded_lose_nothing_and_cite_their_lines(
            lines in prop::collection::vec(prop_oneof![30 => "(# )?[a-zé字 ]{0,60}", 9 => "", 1 => "[字a ]{900,1800}"], 0..90),
        ) {
            let spans = cut(&lines.join("\r\n"));
            for span in &spans {
                prop_assert!(span.text.len() <= MAX_BYTES && span.last_line - span.first_line < MAX_LINES);
                for (number, line) in (span.first_line..).zip(span.text.lines()) {
                    prop_assert!(number <= span.last_line && lines[number - 1].contains(line));
                }
            }
            let kept: String = spans.iter().flat_map(|span| span.text.split_whitespace()).collect();
            prop_assert_eq!(kept, lines.concat().replace(' ', ""));
        }
    }
}
