//! Storing a large text once, however many records hold it.
//!
//! A large field that mostly repeats earlier ones is left out of its line, and is given under
//! `repeated` as pieces of its JSON: each is either text, or a place in an earlier line.

use std::collections::HashMap;
use std::io;

use fastcdc::v2020::FastCDC;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_128;

use super::format::MAX_LINE_BYTES;

/// A smaller field is always written out, so that most traces can be read with any tool.
pub(super) const LARGE_BYTES: usize = 64 << 10;
const START: &[u8] = b"{\"repeated\":";

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Place {
    /// The record whose line has the bytes.
    pub(super) seq: u64,
    pub(super) at: u64,
    pub(super) bytes: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Text(String),
    Earlier(Place),
}

type Fields<'a> = IndexMap<&'a str, &'a RawValue>;

/// Where each chunk of the large lines so far is, by its digest. Chunks are cut by their content, so
/// a text is found again whatever stands around it.
#[derive(Debug, Default)]
pub(super) struct Repeats(HashMap<u128, Place>);

impl Repeats {
    /// What to store in place of the `line` of the record `seq`, if it repeats earlier ones.
    pub(super) fn shorten(&mut self, seq: u64, line: &[u8]) -> Option<Vec<u8>> {
        let mut fields: Fields<'_> = serde_json::from_slice(line).ok()?;
        let large = fields.iter().filter(|(_, json)| json.get().len() >= LARGE_BYTES);
        let repeated: IndexMap<_, _> =
            large.filter_map(|(name, json)| Some((*name, self.pieces(json.get())?))).collect();
        if repeated.is_empty() {
            self.remember(seq, line);
            return None;
        }
        let pieces = serde_json::value::to_raw_value(&repeated).ok()?;
        fields.retain(|name, _| !repeated.contains_key(name));
        fields.shift_insert(0, "repeated", &pieces);
        serde_json::to_vec(&fields).ok()
    }

    fn remember(&mut self, seq: u64, line: &[u8]) {
        for (at, chunk) in chunks(line) {
            self.0.entry(xxh3_128(chunk)).or_insert(Place {
                seq,
                at: at as u64,
                bytes: chunk.len() as u64,
            });
        }
    }

    /// The pieces of `json`, if over half of it has been stored before.
    fn pieces(&self, json: &str) -> Option<Vec<Piece>> {
        let (mut pieces, mut written) = (Vec::new(), 0);
        for (at, chunk) in chunks(json.as_bytes()) {
            let Some(place) = self.0.get(&xxh3_128(chunk)) else { continue };
            // Text between two places must be whole characters.
            let (start, end) =
                (if at == written { at } else { json.ceil_char_boundary(at) }, at + chunk.len());
            if start > written {
                let from = json.floor_char_boundary(written);
                if let Some(Piece::Earlier(last)) = pieces.last_mut() {
                    last.bytes -= (written - from) as u64;
                }
                pieces.push(Piece::Text(json.get(from..start)?.to_owned()));
            }
            let place = Place {
                at: place.at + (start - at) as u64,
                bytes: end.checked_sub(start)? as u64,
                ..*place
            };
            match pieces.last_mut() {
                Some(Piece::Earlier(last))
                    if (last.seq, last.at + last.bytes) == (place.seq, place.at) =>
                {
                    last.bytes += place.bytes
                }
                _ => pieces.push(Piece::Earlier(place)),
            }
            written = end;
        }
        let from = json.floor_char_boundary(written);
        if let Some(Piece::Earlier(last)) = pieces.last_mut() {
            last.bytes -= (written - from) as u64;
        }
        pieces.push(Piece::Text(json[from..].to_owned()));
        let new: usize =
            pieces.iter().map(|it| if let Piece::Text(text) = it { text.len() } else { 0 }).sum();
        (new < json.len() / 2).then_some(pieces)
    }
}

fn chunks(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    FastCDC::new(bytes, 512, 2 << 10, 8 << 10)
        .map(|it| (it.offset, &bytes[it.offset..][..it.length]))
}

pub(super) fn is_shortened(line: &[u8]) -> bool {
    line.starts_with(START)
}

/// The line that `shortened` stands for. `read` adds the bytes of a place to what it is given.
pub(super) fn expand(
    shortened: &[u8],
    mut read: impl FnMut(Place, &mut Vec<u8>) -> io::Result<()>,
) -> serde_json::Result<Vec<u8>> {
    let mut fields: Fields<'_> = serde_json::from_slice(shortened)?;
    let repeated: IndexMap<String, Vec<Piece>> =
        serde_json::from_str(fields.shift_remove("repeated").map_or("", RawValue::get))?;
    let mut line = serde_json::to_vec(&fields)?;
    line.pop();
    for (name, pieces) in repeated {
        line.extend(format!(",{}:", serde_json::to_string(&name)?).bytes());
        for piece in pieces {
            match piece {
                Piece::Text(text) => line.extend(text.bytes()),
                Piece::Earlier(place)
                    if place.bytes > MAX_LINE_BYTES.saturating_sub(line.len() as u64) =>
                {
                    return Err(serde::de::Error::custom("it stands for a line of over 256 MiB"));
                }
                Piece::Earlier(place) => {
                    read(place, &mut line).map_err(serde::de::Error::custom)?
                }
            }
        }
    }
    line.push(b'}');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_text_in_any_script_comes_back_whole_from_any_surroundings() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = |length| -> String {
                (0..length)
                    .filter_map(|_| random.choice(['a', 'é', '語', '🦀', '"', '\n']))
                    .collect()
            };
            let (large, mut repeats) = (text(100_000), Repeats::default());
            let first = json!({"seq": 1, "input": large}).to_string().into_bytes();
            assert_eq!(repeats.shorten(1, &first), None);

            let second =
                json!({"seq": 2, "added": [text(seed * 97) + &large + &text(3_000) + &large]});
            let shortened = repeats.shorten(2, second.to_string().as_bytes()).unwrap();
            assert!(is_shortened(&shortened) && shortened.len() < 50_000, "{}", shortened.len());
            let read = |place: Place, line: &mut Vec<u8>| {
                line.extend(&first[place.at as usize..][..place.bytes as usize]);
                Ok(())
            };
            assert_eq!(
                serde_json::from_slice::<Value>(&expand(&shortened, read).unwrap()).unwrap(),
                second
            );
        }
    }
}
