//! A job that has been recorded, to replay, resume or score again.

use folkmoot_eval::{BatchReport, Cases, EvalReport, JobKind, JobRecording, TuneReport};
use folkmoot_trace::Trace;
use serde::Deserialize;
use serde_json::Value;

use super::{JobReport, Stored};
use crate::app::AppError;
use crate::app::blocking::off_thread;

/// A job in a trace.
#[derive(Debug)]
pub struct RecordedJob {
    pub(super) trace: Trace,
    pub(super) recording: JobRecording,
}

impl RecordedJob {
    /// The job in `trace`; `None` for any other run.
    pub async fn read(trace: &Trace) -> Result<Option<Self>, AppError> {
        let recording =
            off_thread(trace, |trace| JobRecording::read(trace).map_err(AppError::from)).await?;
        Ok(recording.map(|recording| Self { trace: trace.clone(), recording }))
    }

    pub(super) async fn expect(trace: &Trace) -> Result<Self, AppError> {
        let problem = || {
            AppError::BadInput(format!(
                "{} is no eval; `folkmoot trace list` shows the runs",
                trace.path().display()
            ))
        };
        Self::read(trace).await?.ok_or_else(problem)
    }

    pub(super) async fn cases(&self) -> Result<Cases, AppError> {
        off_thread(&self.recording, |recording| recording.cases().map_err(AppError::from)).await
    }

    pub(super) fn stored(&self) -> Result<Stored, AppError> {
        Stored::deserialize(self.recording.input()).map_err(|_| {
            AppError::BadInput("this job was started by a program of its own, or by a later release, and only that can resume it".into())
        })
    }

    /// Where the command was told to write its results.
    pub fn outputs(&self) -> &Value {
        &self.recording.input()["settings"]["outputs"]
    }

    /// Its report, at no cost. It blocks while it reads.
    pub fn report(&self) -> Result<JobReport, AppError> {
        Ok(match self.recording.kind() {
            JobKind::Batch => JobReport::Batch(BatchReport::read(&self.trace)?),
            JobKind::Eval => JobReport::Eval(EvalReport::read(&self.trace)?),
            JobKind::Tune => {
                let report = TuneReport::read(&self.trace)?;
                let text = self.stored().ok().and_then(|stored| stored.text_of(&report));
                JobReport::Tune(report, text)
            }
        })
    }
}
