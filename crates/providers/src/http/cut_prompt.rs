//! Noticing a server that cuts a long prompt and says nothing, as Ollama does.

use folkmoot_core::{Message, Part, Request};

/// A shorter prompt fits any window.
const LEAST_TOKENS: u64 = 2_048;

/// The fewest tokens that a tokenizer makes of the request's text, if that is many. It takes at
/// least one for each word, and one for every twelve bytes of a long word.
pub(super) fn fewest_tokens(request: &Request<'_>) -> Option<u64> {
    let texts = request.messages.iter().flat_map(Message::parts).filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::ToolResult(result) => Some(&result.content),
        _ => None,
    });
    let words =
        texts.chain([request.system]).flat_map(|text| text.split(|it: char| !it.is_alphanumeric()));
    Some(words.map(|word| word.len().div_ceil(12) as u64).sum()).filter(|it| *it > LEAST_TOKENS)
}
