//! The stored form: a header, then one JSON record a line.

use folkmoot_core::{Event, Record};
use serde::Deserialize;
use serde_json::json;

pub(super) const HEADER: &str = "{\"format\":\"folkmoot-trace\",\"version\":\"1.3\"}\n";
pub(super) const MAJOR: u32 = 1;
/// Above the largest request with every byte escaped.
pub(super) const MAX_LINE_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
pub(super) struct Header {
    pub(super) format: String,
    pub(super) version: String,
}

/// The record on a line; `None` for one of a later version that has not even our framing.
pub(super) fn parse(line: &[u8]) -> Result<Option<Record>, serde_json::Error> {
    #[derive(Deserialize)]
    struct Typed {
        r#type: String,
    }
    let is_unknown = || {
        let typed = serde_json::from_slice::<Typed>(line).ok()?;
        serde_json::from_value::<Event>(json!({"type": typed.r#type}))
            .ok()
            .filter(|event| *event == Event::Unknown)
    };
    match serde_json::from_slice::<Record>(line) {
        Ok(record) => Ok(Some(record)),
        Err(error) => is_unknown().map(|_| None).ok_or(error),
    }
}
