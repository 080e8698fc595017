//! Typed answers: asking for JSON, and finding it in a reply.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Message, Part};
use serde_json::{Deserializer, Value};

use crate::answer::Answer;

/// How many places in a reply are tried as the start of JSON. It keeps the search linear.
const MOST_STARTS: usize = 256;

/// `input` with the shape of its answer, since not every model can be constrained to that.
pub(crate) fn with_schema(input: Message, output: &OutputSchema) -> Message {
    let wish = format!("\n\nAnswer with JSON alone, matching this JSON Schema:\n{}", output.schema);
    let mut parts = input.parts().to_vec();
    match parts.last_mut() {
        Some(Part::Text(text)) => text.push_str(&wish),
        _ => parts.push(Part::Text(wish)),
    }
    input.with_parts(parts)
}

/// Offers the JSON in `answer` to `read` until that takes some, or says what the model must mend.
pub(crate) fn parse(
    answer: &Answer,
    read: &dyn Fn(Value) -> Result<(), String>,
) -> Result<(), String> {
    if let Some(reason) = answer.refusal() {
        return Err(format!("the model declined: {reason}"));
    }
    let mut problem = None;
    for json in json_in(answer.text()) {
        match read(json) {
            Ok(()) => return Ok(()),
            Err(unfit) => problem = problem.or(Some(unfit)),
        }
    }
    Err(match problem {
        _ if answer.is_truncated() => "the output limit cut the reply off".to_owned(),
        Some(problem) => problem,
        None => "the reply holds no JSON".to_owned(),
    })
}

/// The JSON in `text`, likeliest first: all of it, code fences, then objects and arrays in prose.
fn json_in(text: &str) -> impl Iterator<Item = Value> {
    let fenced = text
        .split("```")
        .skip(1)
        .step_by(2)
        .flat_map(|block| [block, block.trim_start_matches(|c: char| c.is_ascii_alphabetic())]);
    let whole = [text].into_iter().chain(fenced).filter_map(|json| serde_json::from_str(json).ok());
    whole.chain(embedded(text))
}

fn embedded(mut rest: &str) -> impl Iterator<Item = Value> {
    let attempts = std::iter::from_fn(move || {
        rest = &rest[rest.find(['{', '['])?..];
        let mut values = Deserializer::from_str(rest).into_iter::<Value>();
        match values.next()? {
            Ok(value) => {
                rest = &rest[values.byte_offset()..];
                Some(Some(value))
            }
            // What follows is the inside of something cut off, not an answer of its own.
            Err(error) if error.is_eof() => None,
            Err(_) => {
                rest = &rest[1..];
                Some(None)
            }
        }
    });
    attempts.take(MOST_STARTS).flatten()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_found_in_fences_and_prose() {
        for reply in [
            r#"{"a":1}"#,
            "Here you go:\n```json\n{\"a\":1}\n```",
            "Not {\"a\":2} but:\n```\n{\"a\":1}\n```",
            "I pick {this}: {\"a\":1}. Done.",
        ] {
            assert_eq!(json_in(reply).next(), Some(json!({"a": 1})), "{reply}");
        }
    }

    #[test]
    fn the_inside_of_a_cut_off_object_is_not_taken_for_the_answer() {
        assert_eq!(json_in(r#"{"items":[{"a":1},{"a":"#).next(), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_object_survives_any_prose(before in "[^\\[{]{0,40}", key in ".{0,20}", after in ".{0,40}") {
            let object = json!({ key: [1, "}"] });
            let reply = format!("{before}{object}{after}");
            prop_assert!(json_in(&reply).any(|found| found == object));
        }
    }
}
