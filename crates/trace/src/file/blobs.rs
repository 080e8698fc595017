//! Storing each image or PDF once, inside the trace, so that the one file is all there is to move.
//!
//! A line `{"type":"media","sha256":"…","data":"…"}` comes before the first record that has the
//! file. Records then hold only a reference.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Weak};

use folkmoot_core::{Media, Record};

const START: &str = r#"{"type":"media","sha256":""#;
const MIDDLE: &str = r#"","data":""#;
const END: &str = r#""}"#;
const DIGEST_BYTES: usize = 64;

/// The digests of the files that a trace holds.
#[derive(Debug, Default)]
pub(super) struct StoredBlobs(HashSet<String>);

impl StoredBlobs {
    pub(super) fn of(records: &[Record]) -> Self {
        let media = records.iter().flat_map(|record| record.event.media());
        Self(media.filter(|it| it.base64().is_some()).map(|it| it.sha256().to_owned()).collect())
    }

    /// Adds a line to `out` for each file of `record` that is new, and gives the record to write.
    pub(super) fn store<'a>(&mut self, record: &'a Record, out: &mut Vec<u8>) -> Cow<'a, Record> {
        if record.event.media().next().is_none() {
            return Cow::Borrowed(record);
        }
        // A file may come from another machine, and these two go into the line unescaped.
        let is_plain =
            |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/=".contains(&it));
        let mut record = record.clone();
        record.event.replace_media(|media| {
            let (digest, Some(data)) = (media.sha256(), media.base64()) else {
                return media.clone();
            };
            if !self.0.contains(digest) {
                if digest.len() != DIGEST_BYTES || !is_plain(digest) || !is_plain(data) {
                    return media.clone();
                }
                [START, digest, MIDDLE, data, END, "\n"]
                    .iter()
                    .for_each(|it| out.extend(it.as_bytes()));
                self.0.insert(digest.to_owned());
            }
            media.without_data()
        });
        Cow::Owned(record)
    }
}

/// Where the data of each file is in the trace. Records that are in memory at once share one copy.
#[derive(Debug, Default)]
pub(super) struct BlobIndex(HashMap<Vec<u8>, (Range<u64>, Weak<String>)>);

impl BlobIndex {
    /// Takes in the `line` that starts at `offset`, and says whether it is a whole line of a file.
    pub(super) fn note(&mut self, line: &[u8], offset: u64) -> bool {
        let parts = || {
            let (digest, rest) =
                line.strip_prefix(START.as_bytes())?.split_at_checked(DIGEST_BYTES)?;
            Some((digest, rest.strip_prefix(MIDDLE.as_bytes())?.strip_suffix(END.as_bytes())?))
        };
        let Some((digest, data)) = parts() else { return false };
        let start = offset + (START.len() + DIGEST_BYTES + MIDDLE.len()) as u64;
        self.0.insert(digest.to_vec(), (start..start + data.len() as u64, Weak::new()));
        true
    }

    /// `media` with its data. Without that the run still replays, and only a send of it is refused.
    pub(super) fn attach(&mut self, media: &Media, trace: &Path) -> Media {
        let Some((place, shared)) = self.0.get_mut(media.sha256().as_bytes()) else {
            return media.clone();
        };
        let read = || {
            let (mut file, mut data) = (File::open(trace).ok()?, String::new());
            file.seek(SeekFrom::Start(place.start)).ok()?;
            file.take(place.end - place.start).read_to_string(&mut data).ok()?;
            Some(Arc::new(data))
        };
        let data = shared.upgrade().or_else(read);
        *shared = data.as_ref().map(Arc::downgrade).unwrap_or_default();
        media.with_base64(data)
    }
}
