//! Finding the number or the letter that an answer gives.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// A vote compares text, so zeros after the point are left out of the group.
pub(super) const NUMBER_IN_VOTES: &str = r"((?:\B-)?\d+(?:,\d{3})*(?:\.\d*[1-9])?)(?:\.?0+)?";
pub(super) const CHOICE_IN_VOTES: &str =
    r"\(([A-Z])\)|(?i:answer)(?: is)?\W+([A-Z])\b|\A\W*([A-Z])(?:[.:)]|\W*\z)";

fn compile<const N: usize>(patterns: [&str; N]) -> Vec<Regex> {
    patterns.into_iter().flat_map(Regex::new).collect()
}

/// A dash right after a word or a number is no sign.
static NUMBER: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compile([
        r"(\B-[$€£]?)?((?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+)?|\B\.[0-9]+)([eE][-+]?[0-9]+)?",
    ])
});

/// What is a number only with a decimal comma, or with spaces or apostrophes between its thousands.
static SPREADSHEET_NUMBER: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compile([
        r"\A-?(?:[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})|0,[0-9]+|[0-9]{1,3}(?:\.[0-9]{3})+,[0-9]+|[0-9]{1,3}(?:\.[0-9]{3}){2,})\z",
        r"\A-?[0-9]{1,3}(?:[\s'’][0-9]{3})+(?:[.,][0-9]+)?\z",
    ])
});

/// An accountant's negative, and one separator before three digits.
static AMBIGUOUS_NUMBER: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compile([r"\A(?:\([0-9.,]+\)|[0-9.,]+-)\z", r"\A-?[1-9][0-9]{0,2}[.,][0-9]{3}\z"])
});

/// From the surest form to the least sure.
static CHOICES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compile([
        r"\A\W*([A-Za-z])\W*\z",
        r"(?i:answer|choice|choose|option is)(?i:\W+(?:is|be|would|option|choice))*\W+?(?:\(([A-Za-z])\)|([B-HJ-Z])\b|([AIa-z])(?:[^\w\s']|\s*$|\s*\n))|\\boxed\{\W*([A-Z])\W*\}",
        r"\A\W*([A-Z])[.:)]",
        r"\(([A-Z])\)",
        r"\b([B-H])\b|\b(A)(?:[^\w\s]|\s*\z)",
    ])
});

pub(super) fn last_number(text: &str) -> Option<f64> {
    let text = text.replace(['−', '–'], "-").replace("{,}", ",");
    let found = NUMBER.first()?.captures_iter(&text).last()?;
    let digits =
        format!("{}{}", found[2].replace(',', ""), found.get(3).map_or("", |it| it.as_str()));
    digits.parse::<f64>().ok().map(|number| if found.get(1).is_some() { -number } else { number })
}

/// The same for a target, which a spreadsheet may have written in its own way.
pub(super) fn target_number(target: &str) -> Option<f64> {
    let cell = plain_cell(target);
    let digits = |separators: &[char]| {
        cell.replace(|c: char| c.is_whitespace() || separators.contains(&c), "").replace(',', ".")
    };
    match SPREADSHEET_NUMBER.iter().position(|form| form.is_match(&cell)) {
        Some(0) => digits(&['.']).parse().ok(),
        Some(_) => digits(&['\'', '’']).parse().ok(),
        None => last_number(target),
    }
}

/// Whether `target` has a decimal comma, or points between its thousands.
pub(super) fn is_continental(target: &str) -> bool {
    SPREADSHEET_NUMBER.first().is_some_and(|form| form.is_match(&plain_cell(target)))
}

/// Whether `target` is two numbers to different people. Some are so only beside `continental` ones.
pub(super) fn is_ambiguous(target: &str, continental: bool) -> bool {
    AMBIGUOUS_NUMBER
        .iter()
        .take(if continental { 2 } else { 1 })
        .any(|form| form.is_match(&plain_cell(target)))
}

fn plain_cell(target: &str) -> String {
    target.trim_matches(|c: char| c.is_whitespace() || "$€£%".contains(c)).replace('−', "-")
}

pub(super) fn are_equal((one, other): (f64, f64)) -> bool {
    (one - other).abs() <= 1e-14 * one.abs().max(other.abs())
}

pub(super) fn choice(text: &str) -> Option<String> {
    let found = CHOICES.iter().find_map(|form| form.captures_iter(text.trim()).last())?;
    found.iter().skip(1).flatten().next().map(|letter| letter.as_str().to_uppercase())
}

/// As JSON if both are that, and else as text without letter case and outer space.
pub(super) fn is_same(one: &str, other: &str) -> bool {
    match (serde_json::from_str::<Value>(one), serde_json::from_str::<Value>(other)) {
        (Ok(Value::Number(one)), Ok(Value::Number(other))) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        (Ok(one), Ok(other)) if one == other => true,
        _ => one.trim().to_lowercase() == other.trim().to_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_number_is_read_as_it_is_meant() {
        for (text, number) in [
            ("9 * 2 = $<<9*2=18>>18\n#### 1,450,000", 1_450_000.0),
            ("It is **$18.00**.", 18.0),
            ("So 5-3", 3.0),
            ("pages 10–12", 12.0),
            ("It is −4.", -4.0),
            ("a loss: -$7", -7.0),
            ("1, 2,3", 3.0),
            ("12,3456", 3456.0),
            ("about .5", 0.5),
            ("Done.5", 5.0),
            (r"\boxed{1{,}000}", 1_000.0),
            ("2.5e3 eggs", 2_500.0),
        ] {
            assert_eq!(last_number(text), Some(number), "{text}");
        }
        assert_eq!(last_number("none"), None);
        for (cell, number) in [
            ("3,5", 3.5),
            ("1.234,5 €", 1_234.5),
            ("1,234", 1_234.0),
            ("0,125", 0.125),
            ("1\u{a0}234", 1_234.0),
            ("-2", -2.0),
        ] {
            assert_eq!(target_number(cell), Some(number), "{cell}");
        }
    }

    #[test]
    fn a_target_that_could_be_two_numbers_is_noticed() {
        assert!(is_continental("3,5") && !is_continental("3.5") && !is_continental("1,250"));
        assert!(
            is_ambiguous("(12)", false)
                && is_ambiguous("12-", false)
                && is_ambiguous("1.250", true)
        );
        assert!(
            !is_ambiguous("1.250", false)
                && !is_ambiguous("0,125", true)
                && !is_ambiguous("-12", true)
        );
    }

    #[test]
    fn the_letter_that_is_chosen_is_found() {
        for text in [
            "b",
            "(B)",
            "**B.** 12/25/1937, and not (C)",
            "(A) is wrong, so the answer is (B). (C) is too.",
            "A careful look: I think the answer is B because of that.",
            "Answer: b",
            "The answer is a date, namely (B).",
            "I would say B",
            r"\boxed{B}",
        ] {
            assert_eq!(choice(text).as_deref(), Some("B"), "{text}");
        }
        assert_eq!(["The answer is A.", "A dog, I think."].map(choice), [Some("A".into()), None]);
    }
}
