//! Fields of the user's own in a request.

use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::Error;

/// Paths that a hold rests on, in lower case and without `_`, after the reason for each group.
const GUARDED: &[(&str, &str)] = &[
    (
        "it sets the output limit; use `max_output_tokens` on the agent",
        "maxtokens maxcompletiontokens maxoutputtokens maxnewtokens maxtokenstosample maxgenlen \
         npredict numpredict options.numpredict generationconfig.maxoutputtokens",
    ),
    (
        "each further answer is billed too; use several agents",
        "n ncmpl bestof candidatecount generationconfig.candidatecount",
    ),
    (
        "it changes the model or its rate; name the model that you want, with its `price`",
        "model models fallbacks route servicetier speed reasoning.mode cachecontrol modalities \
         audio prediction generationconfig.responsemodalities",
    ),
    (
        "it adds input or work that cannot be measured beforehand; leave it out",
        "messages input contents prompt system instructions systeminstruction tools functions \
         previousresponseid conversation cachedcontent mcpservers container contextmanagement \
         websearchoptions searchparameters plugins generationconfig.mediaresolution",
    ),
    (
        "the usage is read from the reply; use `stream` on the provider",
        "stream streamoptions background",
    ),
];

/// Service tiers that cost no more than the standard one.
const CHEAP_TIERS: &[&str] = &["default", "flex", "standard_only"];

/// Fields that are merged into each request to an HTTP model, for settings that folkmoot has no
/// name for. It never holds one that the budget rests on.
///
/// ```
/// use folkmoot_core::model::ExtraBody;
/// use serde_json::json;
///
/// assert!(ExtraBody::new(json!({"top_p": 0.9, "seed": 7})).is_ok());
/// assert!(ExtraBody::new(json!({"n": 4})).is_err());
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExtraBody(Arc<Map<String, Value>>);

impl ExtraBody {
    /// The fields of the JSON object `fields`.
    ///
    /// # Errors
    /// When it is no object, or sets the output limit, the model, the prompt, the tools, the
    /// number of answers, or anything else that would let a call cost more than its hold.
    pub fn new(fields: Value) -> Result<Self, Error> {
        let Value::Object(fields) = fields else {
            return Err(Error::Invalid("`body` must be a table, as in { top_p = 0.9 }".to_owned()));
        };
        check(&fields, "")?;
        Ok(Self(Arc::new(fields)))
    }

    /// Lays the fields over `request`. Objects are merged, and any other value is replaced.
    pub fn merge_into(&self, request: &mut Map<String, Value>) {
        merge(&self.0, request);
    }

    /// These fields, with `other` laid over them.
    #[must_use]
    pub fn and(mut self, other: &Self) -> Self {
        other.merge_into(Arc::make_mut(&mut self.0));
        self
    }

    /// The bytes of the fields as JSON. A server may put any of them into the prompt.
    pub fn byte_len(&self) -> usize {
        crate::text::json_len(&self.0)
    }
}

/// Shows the fields as JSON.
impl fmt::Display for ExtraBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}

fn check(fields: &Map<String, Value>, parent: &str) -> Result<(), Error> {
    for (key, value) in fields {
        let path = format!("{parent}{key}");
        let plain = path.trim().to_lowercase().replace(['_', '-'], "");
        if plain == "servicetier" && CHEAP_TIERS.iter().any(|tier| value == tier) {
            continue;
        }
        // Anything but a table in its place would take the output limit with it.
        let hides_limit =
            plain == "generationconfig" && !(value.is_object() && key == "generationConfig");
        if hides_limit {
            return Err(Error::Invalid(format!(
                "`body` cannot set `{path}` like this; write a table called `generationConfig`"
            )));
        }
        let is_listed = |paths: &str| paths.split_whitespace().any(|it| it == plain);
        if let Some((reason, _)) = GUARDED.iter().find(|(_, paths)| is_listed(paths)) {
            return Err(Error::Invalid(format!(
                "`body` cannot set `{path}`, on which the budget rests: {reason}"
            )));
        }
        // Some gateways lift the fields of `extra_body` to the top.
        let parent = if plain == "extrabody" { String::new() } else { format!("{path}.") };
        value.as_object().map_or(Ok(()), |inner| check(inner, &parent))?;
    }
    Ok(())
}

fn merge(fields: &Map<String, Value>, target: &mut Map<String, Value>) {
    for (key, value) in fields {
        match (value, target.get_mut(key)) {
            (Value::Object(inner), Some(Value::Object(target))) => merge(inner, target),
            _ => drop(target.insert(key.clone(), value.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_budget_rests_on_is_refused_in_any_spelling() {
        for body in [
            json!({"max_tokens": 9}),
            json!({"maxTokens": 9}),
            json!({"n": 2}),
            json!({"service_tier": "priority"}),
            json!({"reasoning": {"mode": "pro"}}),
            json!({"generationConfig": {"candidate_count": 2}}),
            json!({"generationConfig": null}),
            json!({"generation_config": {"topK": 1}}),
            json!({"extra_body": {"max_tokens": 9}}),
            json!([1]),
        ] {
            assert!(ExtraBody::new(body.clone()).is_err(), "{body}");
        }
        assert!(
            ExtraBody::new(json!({"service_tier": "flex", "reasoning": {"max_tokens": 9}})).is_ok()
        );
    }

    #[test]
    fn tables_merge_and_values_replace() {
        let body = ExtraBody::new(json!({"generationConfig": {"topK": 3}, "stop": ["b"]})).unwrap();
        let mut request = json!({"generationConfig": {"maxOutputTokens": 9}, "stop": ["a"]});
        body.merge_into(request.as_object_mut().unwrap());
        assert_eq!(
            request,
            json!({"generationConfig": {"maxOutputTokens": 9, "topK": 3}, "stop": ["b"]})
        );
    }
}
