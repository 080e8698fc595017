//! The views that were read last, so that the next look reads only what is new.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use folkmoot::trace::{Listing, RunState, Trace, TraceDir};
use parking_lot::Mutex;

use crate::problem::{Problem, Result};
use crate::run_view::{Reader, RunView};

const MAX_RUNS: usize = 64;
/// Of the traces whose views are kept. The two latest are kept whatever their size.
const MAX_BYTES: u64 = 512 << 20;

struct CachedView {
    id: String,
    trace: Trace,
    bytes: u64,
    reader: Arc<Mutex<Reader>>,
}

/// Its methods block.
pub(crate) struct ViewCache {
    traces: TraceDir,
    /// Latest first.
    cached_views: Mutex<VecDeque<CachedView>>,
}

impl ViewCache {
    pub(crate) fn new(traces: TraceDir) -> Self {
        Self { traces, cached_views: Mutex::default() }
    }

    /// The trace of the run whose id is, or starts with, `id`. A path is never taken for one.
    pub(crate) fn find(&self, id: &str) -> Result<Trace> {
        if let Some(cached) = self.cached_views.lock().iter().find(|cached| cached.id == id) {
            return Ok(cached.trace.clone());
        }
        // A job's case is `JOB-NUMBER`, and its judge has a `j` after that.
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-j".contains(&byte)) {
            return Err(Problem::not_found(format!("`{id}` is not a run's id")));
        }
        Ok(self.traces.find(id)?)
    }

    pub(crate) fn forget(&self, id: &str) {
        self.cached_views.lock().retain(|cached| cached.id != id);
    }

    /// Lets `look` see the run `id` as it now is.
    pub(crate) fn read<T>(
        &self,
        id: &str,
        look: impl FnOnce(&RunView, RunState) -> T,
    ) -> Result<T> {
        self.read_at(id, self.find(id)?.path(), look)
    }

    /// The same where the path of its trace is known.
    pub(crate) fn read_at<T>(
        &self,
        id: &str,
        path: &Path,
        look: impl FnOnce(&RunView, RunState) -> T,
    ) -> Result<T> {
        let gone = || Problem::not_found(format!("the trace of the run {id} is gone"));
        let bytes = fs::metadata(path).map_err(|_| gone())?.len();
        // The state comes first, so that a run that is said to have ended is read to its end.
        let listing = Listing::of(path)?.filter(|it| it.run_id.starts_with(id)).ok_or_else(gone)?;
        let reader = self.reader_for(&listing, bytes)?;
        Ok(look(reader.lock().catch_up(listing.state)?, listing.state))
    }

    fn reader_for(&self, listing: &Listing, bytes: u64) -> Result<Arc<Mutex<Reader>>> {
        let mut cached_views = self.cached_views.lock();
        let position = cached_views.iter().position(|cached| cached.id == listing.run_id);
        let cached = match position.and_then(|at| cached_views.remove(at)) {
            Some(cached) => CachedView { bytes, ..cached },
            None => {
                let trace = Trace::open(&listing.path)?;
                let reader = Arc::new(Mutex::new(Reader::new(trace.clone())?));
                CachedView { id: listing.run_id.clone(), trace, bytes, reader }
            }
        };
        let reader = Arc::clone(&cached.reader);
        cached_views.push_front(cached);
        cached_views.truncate(MAX_RUNS);
        while cached_views.len() > 2
            && cached_views.iter().map(|cached| cached.bytes).sum::<u64>() > MAX_BYTES
        {
            cached_views.pop_back();
        }
        Ok(reader)
    }
}
