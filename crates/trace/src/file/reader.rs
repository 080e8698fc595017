//! Reading a trace file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use folkmoot_core::{Event, Media, Record};
use same_file::Handle;

use super::blobs::BlobIndex;
use super::format::{HEADER, Header, MAJOR, MAX_LINE_BYTES, parse};
use super::repeats::{self, LARGE_BYTES, Place};
use crate::error::TraceError;

const MAX_HEADER_BYTES: u64 = 4 << 10;

/// The records of a trace file, read one at a time.
///
/// A torn last line and events of a later version are skipped. Any other line that is no record
/// is an error, which ends the iteration.
#[derive(Debug)]
pub struct Records {
    path: PathBuf,
    reader: BufReader<File>,
    line: Vec<u8>,
    line_number: u64,
    offset: u64,
    /// The end of the last line that was whole.
    intact_len: u64,
    /// Where the line of each large record starts.
    large_lines: HashMap<u64, u64>,
    blobs: BlobIndex,
    reads_media_data: bool,
    has_ended: bool,
}

impl Records {
    pub(crate) fn open(path: &Path) -> Result<Self, TraceError> {
        let file = File::open(path).map_err(TraceError::io("open the trace", path))?;
        let mut records = Self {
            path: path.to_owned(),
            reader: BufReader::with_capacity(64 << 10, file),
            line: Vec::new(),
            line_number: 0,
            offset: 0,
            intact_len: 0,
            large_lines: HashMap::new(),
            blobs: BlobIndex::default(),
            reads_media_data: true,
            has_ended: false,
        };
        records.read_header()?;
        Ok(records)
    }

    /// Gives images and PDFs as mere references, which is quicker where they are only counted or named.
    #[must_use]
    pub fn without_media_data(self) -> Self {
        Self { reads_media_data: false, ..self }
    }

    /// Whether its path still leads to the file that it has been reading. A worker that takes a task up
    /// again writes the trace anew.
    #[doc(hidden)]
    pub fn is_current(&self) -> bool {
        let open = self.reader.get_ref().try_clone().and_then(Handle::from_file).ok();
        let is_whole =
            |it: &Handle| it.as_file().metadata().is_ok_and(|it| it.len() >= self.intact_len);
        open.is_some_and(|open| {
            is_whole(&open) && Handle::from_path(&self.path).is_ok_and(|it| it == open)
        })
    }

    /// `media` with its data, if a line that has been read holds that.
    pub(crate) fn with_data(&mut self, media: &Media) -> Media {
        self.blobs.attach(media, &self.path)
    }

    /// Like `next`, for following a run that is going: after `None` it can be called again, and
    /// then gives what has been written since.
    pub fn poll(&mut self) -> Result<Option<Record>, TraceError> {
        if self.offset != self.intact_len {
            let start = SeekFrom::Start(self.intact_len);
            self.offset =
                self.reader.seek(start).map_err(TraceError::io("read the trace", &self.path))?;
            self.line_number -= 1;
        }
        if self.intact_len == 0 {
            self.read_header()?;
        }
        if self.intact_len == 0 { Ok(None) } else { self.read_record() }
    }

    /// All records, those of a later version too, so that a resume counts on from the true last;
    /// and where the last whole line ends.
    pub(crate) fn read_all(mut self) -> Result<(Vec<Record>, u64), TraceError> {
        let records =
            std::iter::from_fn(|| self.read_any_record().transpose()).collect::<Result<_, _>>()?;
        Ok((records, self.intact_len))
    }

    fn read_header(&mut self) -> Result<(), TraceError> {
        self.read_line(MAX_HEADER_BYTES)?;
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        match serde_json::from_slice::<Header>(line) {
            Ok(Header { format, version }) if format == "folkmoot-trace" => {
                let major = version.split('.').next().and_then(|major| major.parse().ok());
                if major != Some(MAJOR) {
                    return Err(TraceError::TooNew { path: self.path.clone(), version });
                }
                self.intact_len = self.offset;
                Ok(())
            }
            _ if HEADER.as_bytes().starts_with(line) => Ok(()),
            _ => Err(TraceError::NotATrace(self.path.clone())),
        }
    }

    /// Reads the next line, and says whether there was one.
    fn read_line(&mut self, limit: u64) -> Result<bool, TraceError> {
        self.line.clear();
        let read = (&mut self.reader).take(limit).read_until(b'\n', &mut self.line);
        let length = read.map_err(TraceError::io("read the trace", &self.path))?;
        self.offset += length as u64;
        self.line_number += u64::from(length > 0);
        Ok(length > 0)
    }

    fn read_record(&mut self) -> Result<Option<Record>, TraceError> {
        let mut records = std::iter::from_fn(|| self.read_any_record().transpose());
        records
            .find(|it| !it.as_ref().is_ok_and(|record| record.event == Event::Unknown))
            .transpose()
    }

    fn read_place(&self, place: Place, line: &mut Vec<u8>) -> io::Result<()> {
        let lacking = || {
            io::Error::other(format!("it repeats part of the record {}, which is gone", place.seq))
        };
        let start = self.large_lines.get(&place.seq).ok_or_else(lacking)?;
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(start.saturating_add(place.at)))?;
        file.take(place.bytes).read_to_end(line).map(drop)
    }

    fn read_any_record(&mut self) -> Result<Option<Record>, TraceError> {
        while self.read_line(MAX_LINE_BYTES)? {
            let line_start = self.offset - self.line.trim_ascii_start().len() as u64;
            let parsed = match self.line.trim_ascii() {
                [] => Ok(None),
                line if self.blobs.note(line, line_start) => Ok(None),
                line if repeats::is_shortened(line) => {
                    repeats::expand(line, |place, line| self.read_place(place, line))
                        .and_then(|line| parse(&line))
                }
                line => parse(line),
            };
            match parsed {
                Ok(record) => {
                    self.intact_len = self.offset;
                    if let Some(mut record) = record {
                        if self.line.len() >= LARGE_BYTES {
                            self.large_lines.insert(record.seq, line_start);
                        }
                        if self.reads_media_data {
                            record.event.replace_media(|media| self.with_data(media));
                        }
                        return Ok(Some(record));
                    }
                }
                Err(error) => {
                    let (path, line) = (self.path.clone(), self.line_number);
                    // A live writer may complete the line meanwhile, so its own end decides first.
                    let is_torn =
                        !self.line.ends_with(b"\n") && (self.line.len() as u64) < MAX_LINE_BYTES;
                    if is_torn || (!error.is_data() && !self.read_line(1)?) {
                        return Ok(None);
                    }
                    let problem = error.to_string().replace(" at line 1 column", " at column");
                    return Err(TraceError::Damaged { path, line, problem });
                }
            }
        }
        Ok(None)
    }
}

impl Iterator for Records {
    type Item = Result<Record, TraceError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let next = self.read_record().transpose();
        self.has_ended = !matches!(next, Some(Ok(_)));
        next
    }
}
