//! Holding a reply to a JSON Schema, token by token.

use std::sync::{Arc, OnceLock};

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

use crate::Fault;
use crate::chat::{CALL_CLOSE, CALL_OPEN, Vocabulary};
use crate::engine::Job;

/// Compiles schemas for one vocabulary, whose index is built when the first is needed.
#[derive(Default)]
pub(crate) struct Grammars(OnceLock<Option<ParserFactory>>);

impl Grammars {
    /// The grammar of `job`'s answer, if it has a schema. Where the schema cannot be compiled the
    /// reply is held to JSON alone: the prompt describes the shape, and the caller checks it.
    pub(crate) fn for_job(&self, job: &Job, vocabulary: &Vocabulary) -> Option<Grammar> {
        let schema = &job.schema.as_ref()?.schema;
        let factory = self.0.get_or_init(|| factory(vocabulary)).as_ref()?;
        [schema, &json!({})].into_iter().find_map(|schema| {
            let parser = factory.create_parser(TopLevelGrammar::from_lark(lark(schema, job)));
            let parser = parser.inspect_err(|error| tracing::debug!(%error, "schema not enforced"));
            Some(Grammar(Matcher::new(Ok(parser.ok()?))))
        })
    }
}

fn factory(vocabulary: &Vocabulary) -> Option<ParserFactory> {
    let size = u32::try_from(vocabulary.len()).ok()?;
    let words: Vec<_> = (0..size)
        .map(|token| match vocabulary.bytes(token) {
            [] => [&[TokTrie::SPECIAL_TOKEN_MARKER], format!("<{token}>").as_bytes()].concat(),
            bytes => bytes.to_vec(),
        })
        .collect();
    let trie = TokTrie::from(&TokRxInfo::new(size, *vocabulary.stops().first()?), &words);
    let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
    let mut factory = ParserFactory::new_simple(&tokens).ok()?;
    factory.quiet();
    Some(factory)
}

/// An answer that matches `schema`, or a call of one of the job's tools.
fn lark(schema: &Value, job: &Job) -> String {
    let answer = format!("answer: %json {}\n", on_one_line(schema.clone()));
    if job.tools.is_empty() {
        return format!("start: answer\n{answer}");
    }
    let names: Vec<_> = job.tools.iter().map(|tool| &tool.name).collect();
    let call = on_one_line(json!({
        "type": "object",
        "properties": {"name": {"enum": names}, "arguments": {"type": "object"}},
        "required": ["name", "arguments"],
        "additionalProperties": false,
    }));
    format!(
        "start: answer | \"{CALL_OPEN}\\n\" call \"\\n{CALL_CLOSE}\"\n{answer}call: %json {call}\n"
    )
}

/// Free white space would let a small model pad for ever.
fn on_one_line(schema: Value) -> Value {
    let mut schema = if schema.is_object() { schema } else { json!({}) };
    // A small model that may add properties of its own does so until it is cut off.
    if let Some(root) = schema.as_object_mut().filter(|root| root.contains_key("properties")) {
        root.entry("additionalProperties").or_insert(false.into());
    }
    schema["x-guidance"] = json!({
        "whitespace_flexible": false,
        "item_separator": ", ",
        "key_separator": ": ",
        "coerce_one_of": true,
        "lenient": true,
    });
    schema
}

pub(crate) struct Grammar(Matcher);

impl Grammar {
    /// Rules out every token that cannot come next.
    pub(crate) fn mask(&mut self, logits: &mut [f32]) -> Result<(), Fault> {
        let allowed = self.0.compute_mask_or_eos()?;
        for (token, score) in (0..).zip(logits) {
            if !allowed.is_allowed(token) {
                *score = f32::NEG_INFINITY;
            }
        }
        Ok(())
    }

    /// Takes `token`, and says whether the answer is complete.
    pub(crate) fn advance(&mut self, token: u32) -> Result<bool, Fault> {
        self.0.consume_token(token)?;
        Ok(self.0.is_stopped())
    }
}

#[cfg(test)]
mod tests {
    use folkmoot_core::ToolSpec;
    use folkmoot_core::model::OutputSchema;

    use super::*;

    fn admits(schema: &Value, tools: &[ToolSpec], reply: &str) -> bool {
        let vocabulary = Vocabulary::of_bytes();
        let schema = Some(OutputSchema::new("answer", schema.clone()));
        let job = Job { schema, tools: tools.to_vec(), ..Job::default() };
        let mut grammar = Grammars::default().for_job(&job, &vocabulary).unwrap();
        let mut is_complete = false;
        for token in vocabulary.encode(reply).unwrap() {
            let mut logits = vec![0.0; vocabulary.len()];
            grammar.mask(&mut logits).unwrap();
            if logits[token as usize] != 0.0 {
                return false;
            }
            is_complete = grammar.advance(token).unwrap();
        }
        is_complete
    }

    #[test]
    fn only_what_matches_the_schema_gets_through() {
        let schema = json!({"type": "object", "properties": {"to": {"enum": ["a", "审稿"]}}, "required": ["to"]});
        assert!(admits(&schema, &[], r#"{"to": "审稿"}"#));
        for reply in [r#"{"to": "b"}"#, "{}", r#"{"to": "a", "more": 1}"#, "Sure!"] {
            assert!(!admits(&schema, &[], reply), "{reply}");
        }
    }

    #[test]
    fn a_tool_can_still_be_called() {
        let tools = [ToolSpec::new("look", "", json!({}))];
        let call = |name| {
            format!("<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {{}}}}\n</tool_call>")
        };
        let schema = json!({"type": "array"});
        assert!(admits(&schema, &tools, "[]"));
        assert!(admits(&schema, &tools, &call("look")));
        assert!(!admits(&schema, &tools, &call("leap")));
    }

    #[test]
    fn a_schema_that_does_not_compile_still_gives_json() {
        let schema = json!({"$ref": "#/nowhere"});
        assert!(admits(&schema, &[], r#"{"a": 1}"#));
        assert!(!admits(&schema, &[], "Sure!"));
    }
}
