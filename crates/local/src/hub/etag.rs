//! The hash by which Hugging Face names a file's content.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

/// In hex: the SHA-256 of a large file, or Git's object id of a small one.
pub(super) struct Etag(String);

pub(super) fn is_git_id(text: &str) -> bool {
    text.len() == 40 && is_hex(text)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Etag {
    pub(super) fn parse(header: &str) -> Option<Self> {
        let hex = header.trim_start_matches("W/").trim_matches('"');
        (matches!(hex.len(), 40 | 64) && is_hex(hex)).then(|| Self(hex.to_owned()))
    }

    pub(super) fn matches(&self, path: &Path) -> io::Result<bool> {
        let file = File::open(path)?;
        let mut hash = Context::new(&SHA256);
        if is_git_id(&self.0) {
            hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
            hash.update(format!("blob {}\0", file.metadata()?.len()).as_bytes());
        }
        let mut reader = BufReader::with_capacity(1 << 20, file);
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hash.update(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
        let hex: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(hex == self.0)
    }
}

impl fmt::Display for Etag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_hash_are_checked() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for header in [
            "W/\"ce013625030ba8dba906f756967f9e9ca394464a\"",
            "\"5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03\"",
        ] {
            let etag = Etag::parse(header).unwrap();
            std::fs::write(&file, "hello\n").unwrap();
            assert!(etag.matches(file.path()).unwrap());
            std::fs::write(&file, "jello\n").unwrap();
            assert!(!etag.matches(file.path()).unwrap());
        }
    }

    #[test]
    fn only_a_hash_can_name_a_file() {
        assert!(["", "abc", &"../a".repeat(10)].iter().all(|text| Etag::parse(text).is_none()));
    }
}
