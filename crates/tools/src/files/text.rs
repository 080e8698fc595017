//! Text files in the encodings that editors save.

use std::io;
use std::path::Path;

use folkmoot_core::Secret;

use super::root::Root;
use crate::builtin::redacted;

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// A file's text, and how to store it again as it was.
pub(super) struct Text {
    /// UTF-8, but for the bytes of an older encoding, which are kept as they are.
    pub bytes: Vec<u8>,
    encoding: Encoding,
}

#[derive(Clone, Copy)]
enum Encoding {
    Unmarked,
    MarkedUtf8,
    Utf16(fn(u16) -> [u8; 2]),
}

impl Text {
    pub(super) fn read(root: &Root, path: &Path) -> io::Result<Self> {
        Self::of(root.read(path)?)
    }

    pub(super) fn of(stored: Vec<u8>) -> io::Result<Self> {
        Self::decode(stored).ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidData, "it is a binary file; name a text file")
        })
    }

    fn decode(stored: Vec<u8>) -> Option<Self> {
        let (bytes, encoding) = match &stored[..] {
            [0xff, 0xfe, rest @ ..] => {
                (from_utf16(rest, u16::from_le_bytes)?, Encoding::Utf16(u16::to_le_bytes))
            }
            [0xfe, 0xff, rest @ ..] => {
                (from_utf16(rest, u16::from_be_bytes)?, Encoding::Utf16(u16::to_be_bytes))
            }
            _ => match stored.strip_prefix(UTF8_MARK) {
                Some(rest) => (rest.to_vec(), Encoding::MarkedUtf8),
                None => (stored, Encoding::Unmarked),
            },
        };
        memchr::memchr(0, &bytes).is_none().then_some(Self { bytes, encoding })
    }

    pub(super) fn encode(self) -> Vec<u8> {
        match self.encoding {
            Encoding::Unmarked => self.bytes,
            Encoding::MarkedUtf8 => [UTF8_MARK, &self.bytes].concat(),
            Encoding::Utf16(to_bytes) => {
                let text = String::from_utf8_lossy(&self.bytes);
                [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(to_bytes).collect()
            }
        }
    }

    /// The text as a model may see it.
    pub(super) fn visible(self, secrets: &[Secret]) -> String {
        let text = String::from_utf8(self.bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        redacted(text, secrets)
    }
}

fn from_utf16(bytes: &[u8], from_bytes: fn([u8; 2]) -> u16) -> Option<Vec<u8>> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    let chars = char::decode_utf16(pairs.iter().copied().map(from_bytes));
    chars.collect::<Result<String, _>>().ok().map(String::into_bytes)
}
