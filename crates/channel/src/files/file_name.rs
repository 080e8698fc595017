//! Free text as the name of a file.

use std::fmt::Write;

use sha2::{Digest, Sha256};

/// Well within the 255 bytes of most file systems, and the 143 of eCryptfs.
const LONGEST: usize = 120;
/// How much of a longer name stays in front of its digest, for people to read.
const READABLE: usize = 40;

/// The file name for `text`. It has only lower-case ASCII and no dot or separator, so it stays in
/// its folder, and no disk that folds case or normalises Unicode takes two names for one.
pub(super) fn encode(text: &str) -> String {
    let mut name = String::with_capacity(text.len());
    for (index, byte) in text.bytes().enumerate() {
        let is_plain = matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        if is_plain && !(index == 0 && is_windows_device(text)) {
            name.push(char::from(byte));
        } else {
            let _ = write!(name, "%{byte:02x}");
        }
    }
    if name.len() > LONGEST {
        name.truncate(READABLE);
        name.push('~');
        for byte in Sha256::digest(text) {
            let _ = write!(name, "{byte:02x}");
        }
    }
    name
}

/// The text that `name` stands for. `None` if it was shortened, or is not from [`encode`].
pub(super) fn decode(name: &str) -> Option<String> {
    let mut pieces = name.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(hex, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok().filter(|text| encode(text) == name)
}

/// Whether `name` may be from [`encode`], and not something that a person or program left.
pub(super) fn is_ours(name: &str) -> bool {
    decode(name).is_some() || (name.len() == READABLE + 65 && name.as_bytes()[READABLE] == b'~')
}

fn is_windows_device(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn plain_names_stay_and_others_are_escaped() {
        let names = ["fact-checker_2", "..", "Ab/é", "nul"].map(encode);
        assert_eq!(names, ["fact-checker_2", "%2e%2e", "%41b%2f%c3%a9", "%6eul"]);
        assert!(![".DS_Store", "%", "%zz", "%61", "A", "notes.txt"].into_iter().any(is_ours));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_name_is_safe_and_stands_for_one_text(text in "(?s).{1,40}|[aA%~./]{1,200}") {
            let name = encode(&text);
            prop_assert!(name.len() <= LONGEST && is_ours(&name));
            let is_safe = |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '%' | '~');
            prop_assert!(name.chars().all(is_safe));
            prop_assert_ne!(&name, &encode(&format!("{text}a")));
            prop_assert_eq!(decode(&name), (!name.contains('~')).then_some(text));
        }
    }
}
