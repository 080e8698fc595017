//! Text as editors really save it.

/// Judges a file by its first bytes.
pub(crate) fn is_binary(start: &[u8]) -> bool {
    utf16_unit(start).is_none() && start.contains(&0)
}

/// The text, without a byte order mark. The error is a guess at text that is not Unicode.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<String, String> {
    String::from_utf8(without_bom(bytes)).map_err(|error| {
        // Stray bytes are most likely Latin-1.
        let chunks = error.as_bytes().utf8_chunks();
        chunks
            .flat_map(|chunk| {
                chunk.valid().chars().chain(chunk.invalid().iter().map(|&b| b.into()))
            })
            .collect()
    })
}

/// Drops a byte order mark, and turns what it marks as UTF-16 into UTF-8.
pub(crate) fn without_bom(mut bytes: Vec<u8>) -> Vec<u8> {
    if let Some(unit) = utf16_unit(&bytes) {
        let units: Vec<u16> = bytes.as_chunks().0.iter().skip(1).copied().map(unit).collect();
        return String::from_utf16_lossy(&units).into_bytes();
    }
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    bytes
}

fn utf16_unit(bytes: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match bytes {
        [0xff, 0xfe, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}
