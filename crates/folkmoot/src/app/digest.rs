//! Short names for texts that must not be stored, or cannot be a file's name.

use sha2::{Digest, Sha256};

/// The first 128 bits of the SHA-256 of `text`, in hexadecimal.
pub fn short_digest(text: &str) -> String {
    Sha256::digest(text).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}
