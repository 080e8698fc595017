//! Names and ids in the forms that the APIs accept.
//!
//! Each depends on its own text alone, so a prompt stays the same when the tools change.

use std::borrow::Cow;

use folkmoot_core::ToolSpec;
use serde_json::{Map, Value};

const MAX_NAME: usize = 64;
const DIGEST_LEN: usize = 9;
/// Comes between what is left of an adapted name and the digest of the whole.
const MARK: &str = "_--";

/// A tool's or schema's name as 1 to 64 ASCII letters, digits, `_` and `-`, of which the first is a
/// letter or `_`. Different names stay different.
pub(super) fn name(text: &str) -> Cow<'_, str> {
    let starts_well = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    // A name that looks adapted is adapted too, so it cannot meet one that really is.
    if starts_well && is_plain(text) && !looks_adapted(text) {
        return text.into();
    }
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.take(MAX_NAME).collect::<Vec<_>>().join("_");
    if !stem.starts_with(|first: char| first.is_ascii_alphabetic()) {
        stem.insert_str(0, "tool");
    }
    stem.truncate(MAX_NAME - MARK.len() - DIGEST_LEN);
    format!("{stem}{MARK}{}", digest(text)).into()
}

/// The name of the tool that is called `on_wire`. One that is unknown stays as the model wrote it.
pub(super) fn original(on_wire: String, tools: &[ToolSpec]) -> String {
    if !looks_adapted(&on_wire) {
        return on_wire;
    }
    tools.iter().find(|tool| name(&tool.name) == on_wire).map_or(on_wire, |tool| tool.name.clone())
}

/// A tool's `parameters`, with an adapted name for each argument whose own Anthropic refuses.
pub(super) fn properties(mut parameters: Cow<'_, Value>) -> Cow<'_, Value> {
    let is_taken = |key: &str| is_plain(&key.replace('.', "_"));
    let adapted = |key: &str| if is_taken(key) { key.to_owned() } else { name(key).into_owned() };
    let Some(properties) =
        parameters["properties"].as_object().filter(|it| !it.keys().all(|key| is_taken(key)))
    else {
        return parameters;
    };
    let properties: Map<_, _> =
        properties.iter().map(|(key, it)| (adapted(key), it.clone())).collect();
    let schema = parameters.to_mut();
    schema["properties"] = properties.into();
    for key in schema.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        *key = adapted(key.as_str().unwrap_or_default()).into();
    }
    parameters
}

/// `arguments` under the names that [`properties`] adapted.
pub(super) fn original_arguments(arguments: String, tool: Option<&ToolSpec>) -> String {
    let restored = || {
        let parameters =
            super::schema::parameters(&tool.filter(|_| arguments.contains(MARK))?.parameters);
        let keys = parameters["properties"].as_object()?.keys();
        let original =
            |given: String| keys.clone().find(|key| name(key) == given).cloned().unwrap_or(given);
        let given: Map<String, Value> = serde_json::from_str(&arguments).ok()?;
        Some(given.into_iter().map(|(key, it)| (original(key), it)).collect::<Value>().to_string())
    };
    restored().unwrap_or(arguments)
}

/// `id` if the API `accepts` it, or else a stand-in that every API does.
pub(super) fn call_id(id: &str, accepts: impl Fn(&str) -> bool) -> Cow<'_, str> {
    if accepts(id) { id.into() } else { digest(id).into() }
}

/// Whether `text` is 1 to 64 ASCII letters, digits, `_` and `-`.
pub(super) fn is_plain(text: &str) -> bool {
    (1..=MAX_NAME).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Whether `text` has the form of a [`digest`].
pub(super) fn is_digest(text: &str) -> bool {
    text.len() == DIGEST_LEN && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn looks_adapted(text: &str) -> bool {
    text.rsplit_once(MARK).is_some_and(|(_, end)| is_digest(end))
}

/// Nine letters and digits from FNV-1a, which unlike the standard hasher never changes.
pub(super) fn digest(text: &str) -> String {
    const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    let digit = |place| char::from(DIGITS[(hash / 62_u64.pow(place) % 62) as usize]);
    (0..DIGEST_LEN as u32).map(digit).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn names_are_accepted_and_come_back(
            names in prop::collection::hash_set("[a1 ._审稿-]{0,4}|a{60,70}", 1..8),
        ) {
            let lookalikes: Vec<String> = names.iter().map(|text| name(text).into()).collect();
            let tools = names.iter().chain(&lookalikes).map(|text| ToolSpec::new(text, "", Value::Null));
            let tools: Vec<_> = tools.collect();
            for tool in &tools {
                let on_wire = name(&tool.name);
                prop_assert!(is_plain(&on_wire) && !on_wire.starts_with(['1', '-']), "{on_wire}");
                prop_assert_eq!(&original(on_wire.into(), &tools), &tool.name);
            }
        }
    }
}
