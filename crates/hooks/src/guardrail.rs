//! Rules on what an agent is given and what it says.

use std::sync::Arc;

use folkmoot_core::hook::{
    Decision, Direction, HookError, HookSpec, Occasion, Passage, Phase, Subject, Verdict,
};
use folkmoot_core::text::{excerpt, grouped};
use folkmoot_core::{Error, Hook, async_trait};
use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use regex::Regex;
use serde_json::Value;

/// Pattern, size and schema rules on an agent's input or output. A text that breaks one is
/// blocked in every mode but `off`.
///
/// A pattern is a [regular expression](regex#syntax) that may match anywhere; `(?i)` ignores
/// letter case. A reason never quotes the text, and names a denied pattern by its number, since
/// the pattern may be the very word that must not get out.
///
/// ```
/// use folkmoot_hooks::Guardrail;
///
/// let rules = Guardrail::output().deny(r"\b\d{3}-\d{2}-\d{4}\b")?.max_chars(4_000);
/// # Ok::<(), folkmoot_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Guardrail {
    side: Direction,
    denied: Vec<Regex>,
    required: Vec<Regex>,
    max_chars: Option<usize>,
    schema: Option<Arc<Validator>>,
}

impl Guardrail {
    /// Rules on what the user, or the code that orchestrates, sends to the agent.
    pub fn input() -> Self {
        Self::on(Direction::Input)
    }

    /// Rules on the agent's answers. Denied patterns and the size limit also hold for its
    /// messages to other agents.
    pub fn output() -> Self {
        Self::on(Direction::Output)
    }

    fn on(side: Direction) -> Self {
        Self { side, denied: Vec::new(), required: Vec::new(), max_chars: None, schema: None }
    }

    /// Adds a pattern that must not occur.
    ///
    /// # Errors
    /// When the pattern is empty or not a regular expression.
    pub fn deny(mut self, pattern: impl AsRef<str>) -> Result<Self, Error> {
        self.denied.push(compile(pattern.as_ref())?);
        Ok(self)
    }

    /// Adds a pattern that must occur.
    ///
    /// # Errors
    /// When the pattern is empty or not a regular expression.
    pub fn require(mut self, pattern: impl AsRef<str>) -> Result<Self, Error> {
        self.required.push(compile(pattern.as_ref())?);
        Ok(self)
    }

    /// Sets the most characters (Unicode scalar values) that the text may have.
    #[must_use]
    pub fn max_chars(self, max_chars: usize) -> Self {
        Self { max_chars: Some(max_chars), ..self }
    }

    /// Requires that the text, or a fenced code block in it, is JSON that fits `schema`.
    /// References are followed within the schema only.
    ///
    /// # Errors
    /// When `schema` is not a JSON Schema.
    pub fn schema(self, schema: Value) -> Result<Self, Error> {
        let validator = jsonschema::options().offline().build(&schema).map_err(|error| {
            Error::Invalid(format!(
                "the guardrail's `schema` is not a usable JSON Schema; correct it at `#{}`: {}",
                error.instance_path(),
                excerpt(&error.to_string(), 300),
            ))
        })?;
        Ok(Self { schema: Some(Arc::new(validator)), ..self })
    }

    fn passage<'a>(&self, occasion: &Occasion<'a>) -> Option<Passage<'a>> {
        let (Phase::Before, Subject::Message(passage)) = (occasion.phase, occasion.subject) else {
            return None;
        };
        let has_limits = !self.denied.is_empty() || self.max_chars.is_some();
        let has_shape = !self.required.is_empty() || self.schema.is_some();
        let applies = match passage.direction {
            Direction::ToAgents => self.side == Direction::Output && has_limits,
            direction => direction == self.side && (has_limits || has_shape),
        };
        applies.then_some(passage)
    }

    fn past_a_limit(&self, text: &str) -> Option<String> {
        let chars = text.chars().count();
        if let Some(limit) = self.max_chars.filter(|limit| chars > *limit) {
            let (chars, limit) = (grouped(chars as u64), grouped(limit as u64));
            return Some(format!("has {chars} characters, and `max_chars` is {limit}"));
        }
        let denied = self.denied.iter().position(|pattern| pattern.is_match(text))?;
        Some(format!("matches `deny` pattern {}", denied + 1))
    }

    fn out_of_shape(&self, text: &str) -> Option<String> {
        match self.required.iter().find(|pattern| !pattern.is_match(text)) {
            Some(pattern) => Some(format!("lacks the required pattern `{pattern}`")),
            None => misfit(self.schema.as_ref()?, text),
        }
    }
}

#[async_trait]
impl Hook for Guardrail {
    fn spec(&self) -> HookSpec {
        let is_input = self.side == Direction::Input;
        let name = if is_input { "input-guardrail" } else { "output-guardrail" };
        HookSpec::new(name).priority(10).binding()
    }

    fn applies_to(&self, occasion: &Occasion<'_>) -> bool {
        self.passage(occasion).is_some()
    }

    async fn check(&self, occasion: &Occasion<'_>) -> Result<Decision, HookError> {
        let Some(Passage { direction, text, .. }) = self.passage(occasion) else {
            return Ok(Decision::pass());
        };
        let (what, whole) = match direction {
            Direction::Input => ("input", true),
            Direction::Output => ("answer", true),
            _ => ("message", false),
        };
        let problem = self.past_a_limit(text).or_else(|| whole.then(|| self.out_of_shape(text))?);
        Ok(problem.map_or_else(Decision::pass, |problem| {
            Decision::new(Verdict::Block, format!("the {what} {problem}"))
        }))
    }
}

fn compile(pattern: &str) -> Result<Regex, Error> {
    if pattern.is_empty() {
        return Err(Error::Invalid(
            "a guardrail pattern is empty, so it would match every text; fill it in or remove it"
                .to_owned(),
        ));
    }
    Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::Invalid(format!(
            "the guardrail pattern `{}` is not a regular expression ({cause}); put a backslash \
             before a sign that is meant literally",
            excerpt(pattern, 200),
        ))
    })
}

/// Says what is wrong in the schema's words alone: values and keys are part of the text.
fn misfit(schema: &Validator, text: &str) -> Option<String> {
    let mut first_problem = None;
    for value in json_in(text) {
        let Err(error) = schema.validate(&value) else { return None };
        first_problem.get_or_insert_with(|| match error.kind() {
            ValidationErrorKind::Required { property } => {
                format!("is JSON that lacks the property {property}")
            }
            _ => format!("is JSON that breaks the schema's rule `#{}`", error.schema_path()),
        });
    }
    first_problem.or_else(|| Some("is not JSON, and has none in a code block".to_owned()))
}

fn json_in(text: &str) -> impl Iterator<Item = Value> {
    let whole = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok();
    // A block ends where its value does, so a fence inside one of its strings does no harm.
    let fenced = ["```", "~~~"].into_iter().flat_map(move |fence| {
        text.match_indices(fence).filter_map(move |(start, _)| {
            let block = text[start + fence.len()..].trim_start_matches(' ');
            let block = block.trim_start_matches(|c: char| c.is_ascii_alphabetic());
            let mut values = serde_json::Deserializer::from_str(block).into_iter();
            let value = values.next()?.ok()?;
            block[values.byte_offset()..].trim_start().starts_with(fence).then_some(value)
        })
    });
    whole.into_iter().chain(fenced)
}
