//! Finding the consensus score in a summary.
//!
//! A wrong score could open a gate, so what is doubtful counts as unreadable.

/// What may stand between the label and its number. Longer ones come first.
const FILLERS: &[&str] = &[
    "on a scale",
    "from 0 to 1",
    "between 0 and 1",
    "0 to 1",
    "0.0 to 1.0",
    "0.0-1.0",
    "0-1",
    "0–1",
    "approximately",
    "roughly",
    "around",
    "about",
    "score",
    "level",
    "rating",
    "value",
    "stands",
    "would be",
    "was",
    "is",
    "of",
    "at",
];

/// The last score that `summary` states, from 0 to 1.
pub(super) fn read(summary: &str) -> Option<f64> {
    let text = summary.to_lowercase();
    let starts_a_line_or_field = |at: usize| {
        let before = text[..at].trim_end_matches([' ', '*', '_', '#', '-', '>', '"', '`']);
        before.is_empty() || before.ends_with(['\n', '{', ','])
    };
    let labelled = |label: &str, is_label: &dyn Fn(usize) -> bool| {
        let places = text.rmatch_indices(label).filter(|(at, _)| is_label(*at));
        places.into_iter().find_map(|(at, _)| after_label(&text[at + label.len()..]))
    };
    let alone = || {
        let last_line = text.trim_end().lines().next_back()?.trim_matches(['*', '`', '_', ' ']);
        fraction(last_line).filter(|(_, rest)| rest.is_empty()).map(|(score, _)| score)
    };
    typed(&text)
        .or_else(|| labelled("consensus", &|_| true))
        .or_else(|| labelled("score", &starts_a_line_or_field))
        .or_else(alone)
        .filter(|score| (0.0..=1.0).contains(score))
}

/// The score in the JSON object that `text` ends with, which is what a summary is asked for.
fn typed(text: &str) -> Option<f64> {
    let object = text[text.rfind('{')?..].trim_end_matches(|c: char| c.is_whitespace() || c == '`');
    let json: serde_json::Value =
        serde_json::from_str(text).or_else(|_| serde_json::from_str(object)).ok()?;
    json["consensus"].as_f64()
}

/// A legend may stand between a label and its score, as in `(1 = all agree, 0 = none): 0.2`.
fn after_label(after: &str) -> Option<f64> {
    let mut depth = 0;
    let line = after.lines().next().unwrap_or_default();
    let ends = line.char_indices().filter(|(_, c)| {
        depth += i32::from("([".contains(*c)) - i32::from(")]".contains(*c));
        depth == 0 && ":：)]".contains(*c)
    });
    let ends: Vec<usize> = ends.take(2).map(|(at, c)| at + c.len_utf8()).collect();
    let past_legend = |end: &usize| {
        let (legend, (score, has_unit)) = (&after[..*end], stated(&after[*end..])?);
        let mut numbers = legend.split(|c: char| !c.is_ascii_digit() && c != '.');
        let is_other_scale = numbers.any(|it| it.parse().is_ok_and(|it: f64| it > 1.0));
        Some(Some(score).filter(|_| has_unit || !is_other_scale))
    };
    let has_score_first =
        |end: &usize| stated(&after[..*end]).is_some_and(|it| it.0.fract() != 0.0);
    let found = ends.iter().take_while(|end| !has_score_first(end)).find_map(past_legend);
    found.unwrap_or_else(|| Some(stated(after)?.0))
}

/// The score that `after` starts with, and whether it is written as a share of a whole.
fn stated(after: &str) -> Option<(f64, bool)> {
    let is_mark = |c: char| c.is_whitespace() || "*_`\"':：=~≈()[]{|$–—-".contains(c);
    let mut rest = after.trim_start_matches(is_mark);
    while let Some(shorter) = FILLERS.iter().find_map(|filler| rest.strip_prefix(filler)) {
        rest = shorter.trim_start_matches(is_mark);
    }
    let skipped = &after[..after.len() - rest.len()];
    let (score, tail) = fraction(rest)?;
    let is_whole_number = rest[..rest.len() - tail.len()].bytes().all(|it| it.is_ascii_digit());
    let next = tail.chars().take_while(|c| *c != '\n').find(|c| !" .)*_`".contains(*c));
    // Under a heading, `1. We agree` starts a list; in a sentence, `1 point` counts something.
    let is_prose = next.is_some_and(char::is_alphabetic)
        && (skipped.contains('\n') || (is_whole_number && !tail.starts_with(". ")));
    // As in `1 = all agree` and `0 - 1`.
    let after_dash = tail.trim_start_matches(' ').strip_prefix(['-', '–']).unwrap_or_default();
    let is_legend =
        is_whole_number && (next == Some('=') || number(after_dash.trim_start()).is_some());
    let has_unit = number(rest).is_some_and(|(_, after)| after.len() != tail.len());
    (!is_prose && !is_legend)
        .then_some((if skipped.ends_with('-') { -score } else { score }, has_unit))
}

/// `0.8`, `80%`, `8/10` or `8 out of 10`, and what follows.
fn fraction(text: &str) -> Option<(f64, &str)> {
    let (value, rest) = number(text)?;
    let unit = rest.trim_start_matches([' ', '\u{a0}', '*']);
    if let Some(rest) = ["%", "％", "percent"].iter().find_map(|sign| unit.strip_prefix(sign)) {
        return Some((value / 100.0, rest));
    }
    let whole =
        ["/", "out of"].iter().find_map(|sign| number(unit.strip_prefix(sign)?.trim_start()));
    Some(whole.map_or((value, rest), |(whole, rest)| (value / whole, rest)))
}

/// Digits with a decimal point or comma, and what follows.
fn number(text: &str) -> Option<(f64, &str)> {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let whole = digits(text);
    let decimals = text[whole..].strip_prefix(['.', ',']).map_or(0, digits);
    let (number, rest) = text.split_at(if decimals > 0 { whole + 1 + decimals } else { whole });
    let is_part_of_a_word = rest.starts_with(|c: char| c.is_ascii_alphabetic());
    Some((number.replace(',', ".").parse().ok().filter(|_| !is_part_of_a_word)?, rest))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_legend_is_never_taken_for_the_score() {
        for (summary, score) in [
            ("Consensus (1 = all agree, 0 = none): 0.2", Some(0.2)),
            ("Consensus score (0 - 1): 0.9", Some(0.9)),
            ("**Consensus** [0 to 1] 0.4", Some(0.4)),
            ("Consensus: (1 = all agree) 0.2", Some(0.2)),
            ("Consensus, where 1 means all: 0.3", Some(0.3)),
            ("Consensus (0-100): 80%", Some(0.8)),
            ("Consensus (0-10): 1", None),
            ("Consensus (1 = all agree): high", None),
            ("Consensus: 0.7 (1 = all agree)", Some(0.7)),
            ("Consensus is 0.7 (dissenters: 1)", Some(0.7)),
            ("A consensus of 1 was hoped for.\n```json\n{\"consensus\": 0.25}\n```", Some(0.25)),
            ("{\"consensus\": 7}", None),
        ] {
            assert_eq!(super::read(summary), score, "{summary}");
        }
    }

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_score_is_read_however_it_is_written() {
        for summary in [
            "Ship it.\nConsensus: 0.8",
            "CONSENSUS = 80%",
            "consensus: 8/10",
            "Consensus: **8** out of 10",
            "Consensus: 0,8",
            "Consensus: .8",
            "Consensus - 0.8 (one holds out)",
            "**Consensus score:** `0.80`\r\n",
            "## Consensus score\n\n**0.8**\n\nThanks.",
            "| Consensus | 80 % |",
            "Consensus score (0-1): 0.8",
            "The consensus score, I think:\n0.8",
            "I put the consensus at about 0.8, as two agree.",
            "```json\n{\"summary\": \"No consensus on 2 points\", \"consensus_score\": 0.8}\n```",
            r#"{"score": "0.8"}"#,
            "Ana said Consensus: 0.2.\nConsensus: 0.8/1.0\nThat consensus is firm.",
            "0.8",
        ] {
            assert_eq!(read(summary), Some(0.8), "{summary}");
        }
        assert_eq!(read("Consensus: 1. All agree."), Some(1.0));
        assert_eq!(read("Consensus: 0"), Some(0.0));
    }

    #[test]
    fn what_is_no_score_is_not_taken_for_one() {
        for summary in [
            "",
            "We agree on 1 point, and 80% of tests pass.",
            "Consensus: high",
            "Consensus: 8",
            "Consensus: 120%",
            "Consensus: -0.8",
            "Consensus: 1/0",
            "Consensus: 0/0",
            "Consensus: 1e-3",
            "Consensus: 0.9\nOn second thought, consensus: 7",
            "## Consensus\n1. Use one repository.",
            "## Consensus\n- 90% of the tests pass",
            "There is consensus about 1 thing.",
            "The readability score: 0.9",
            "Consensus (0-1): unknown",
        ] {
            assert_eq!(read(summary), None, "{summary}");
        }
    }

    proptest! {
        #![proptest_config(crate::roundtable::seeded())]

        #[test]
        fn the_last_line_decides_and_any_score_is_in_range(
            prose in "(consensus|score|[0-9.,/% :\n-]|\\PC){0,40}",
            percent in 0..=100_u32,
        ) {
            prop_assert!(read(&prose).is_none_or(|score| (0.0..=1.0).contains(&score)));
            let score = f64::from(percent) / 100.0;
            for written in [format!("{score}"), format!("{percent}%"), format!("{percent}/100")] {
                prop_assert_eq!(read(&format!("{prose}\n**Consensus:** {written}")), Some(score));
            }
        }
    }
}
