//! A trace, read once for a replay, a resume or a fork.

use folkmoot_core::event::RunStarted;
use folkmoot_core::journal::Tally;
use folkmoot_core::{Event, Status, Tape};
use folkmoot_trace::{Trace, TraceError};

use crate::app::AppError;
use crate::app::blocking::off_thread;

pub(super) struct Recording {
    /// With the caps, model and input of its latest resume.
    pub(super) started: RunStarted,
    /// How it ended, if it did.
    pub(super) status: Option<Status>,
    pub(super) tally: Tally,
    pub(super) tape: Tape,
}

impl Recording {
    pub(super) async fn read(
        trace: &Trace,
        tape: impl FnOnce(&Trace) -> Result<Tape, TraceError> + Send + 'static,
    ) -> Result<Self, AppError> {
        let read = move |trace: &Trace| {
            let tape = tape(trace)?;
            let Some(Event::RunStarted(mut started)) =
                tape.records.first().map(|it| it.event.clone())
            else {
                return Err(TraceError::NotFound(format!(
                    "{} holds no run; start a new one",
                    trace.path().display()
                )));
            };
            tape.records.iter().for_each(|record| started.apply(&record.event));
            let status =
                match tape.records.iter().map(|it| &it.event).rfind(|it| **it != Event::Unknown) {
                    Some(Event::RunFinished(finished)) => Some(finished.status),
                    _ => None,
                };
            Ok(Self { started, status, tally: Tally::of(&tape.records), tape })
        };
        Ok(off_thread(trace, read).await?)
    }
}
