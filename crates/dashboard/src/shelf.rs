//! The stories that were read last, so that the next look reads only what is new.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use folkmoot::trace::{Listing, RunState, Trace, TraceDir};
use parking_lot::Mutex;

use crate::problem::{Problem, Result};
use crate::story::{Reader, Story};

const MAX_RUNS: usize = 64;
/// Of the traces whose stories are kept. The two latest are kept whatever their size.
const MAX_BYTES: u64 = 512 << 20;

struct Book {
    id: String,
    trace: Trace,
    bytes: u64,
    reader: Arc<Mutex<Reader>>,
}

/// Its methods block.
pub(crate) struct Shelf {
    traces: TraceDir,
    /// Latest first.
    books: Mutex<VecDeque<Book>>,
}

impl Shelf {
    pub(crate) fn new(traces: TraceDir) -> Self {
        Self { traces, books: Mutex::default() }
    }

    /// The trace of the run whose id is, or starts with, `id`. A path is never taken for one.
    pub(crate) fn find(&self, id: &str) -> Result<Trace> {
        if let Some(book) = self.books.lock().iter().find(|book| book.id == id) {
            return Ok(book.trace.clone());
        }
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Problem::not_found(format!("`{id}` is not a run's id")));
        }
        Ok(self.traces.find(id)?)
    }

    /// Lets `look` see the run `id` as it now is.
    pub(crate) fn read<T>(&self, id: &str, look: impl FnOnce(&Story, RunState) -> T) -> Result<T> {
        self.read_at(id, self.find(id)?.path(), look)
    }

    /// The same where the path of its trace is known.
    pub(crate) fn read_at<T>(
        &self,
        id: &str,
        path: &Path,
        look: impl FnOnce(&Story, RunState) -> T,
    ) -> Result<T> {
        let gone = || Problem::not_found(format!("the trace of the run {id} is gone"));
        let bytes = fs::metadata(path).map_err(|_| gone())?.len();
        // The state comes first, so that a run that is said to have ended is read to its end.
        let listing = Listing::of(path)?.filter(|it| it.run_id.starts_with(id)).ok_or_else(gone)?;
        let reader = self.take_down(&listing, bytes)?;
        Ok(look(reader.lock().catch_up()?, listing.state))
    }

    fn take_down(&self, listing: &Listing, bytes: u64) -> Result<Arc<Mutex<Reader>>> {
        let mut books = self.books.lock();
        let position = books.iter().position(|book| book.id == listing.run_id);
        // A file that has shrunk was mended, or has lost a torn line.
        let book = match position.and_then(|at| books.remove(at)).filter(|it| it.bytes <= bytes) {
            Some(book) => Book { bytes, ..book },
            None => {
                let trace = Trace::open(&listing.path)?;
                let reader = Arc::new(Mutex::new(Reader::new(trace.clone())?));
                Book { id: listing.run_id.clone(), trace, bytes, reader }
            }
        };
        let reader = Arc::clone(&book.reader);
        books.push_front(book);
        books.truncate(MAX_RUNS);
        while books.len() > 2 && books.iter().map(|book| book.bytes).sum::<u64>() > MAX_BYTES {
            books.pop_back();
        }
        Ok(reader)
    }
}
