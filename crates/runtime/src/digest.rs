//! Digests that a trace stores, and that so must never change for the same input.

use serde::Serialize;
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

/// `digest`, followed by `texts`.
pub(crate) fn mix(digest: u64, texts: &[&str]) -> u64 {
    texts.iter().fold(digest, |digest, text| xxh3_64_with_seed(text.as_bytes(), digest))
}

/// A digest of `value` as JSON.
pub(crate) fn of_json(value: &(impl Serialize + ?Sized)) -> String {
    let mut hasher = Xxh3::new();
    // What cannot be written as JSON is told apart by the part that can.
    let _ = serde_json::to_writer(&mut hasher, value);
    format!("{:016x}", hasher.digest())
}
