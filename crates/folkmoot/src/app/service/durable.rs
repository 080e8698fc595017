//! Runs that outlive their server.

use std::path::PathBuf;

use folkmoot_core::Status;
use folkmoot_trace::{RunState, Trace, create_private_dir, private_options};

use super::{Attendance, Service};
use crate::app::{AppError, Config};

const FOLDER: &str = "serving";

/// An empty file that says that a run is to be seen through. It is there from the run's start until
/// that ends for any reason but its server's.
#[derive(Debug)]
pub(in crate::app) struct Marker(PathBuf);

impl Marker {
    pub(in crate::app) fn of(config: &Config, run_id: &str) -> Self {
        Self(config.home().join(FOLDER).join(run_id))
    }

    pub(super) fn set(&self) {
        let made = self.0.parent().map_or(Ok(()), create_private_dir);
        if let Err(error) = made.and_then(|()| private_options().create(true).open(&self.0)) {
            tracing::warn!(%error, "this run will not be resumed if the server stops");
        }
    }

    pub(in crate::app) fn clear(&self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Service {
    /// Whether the run `id` is going, or a server will go on with it.
    pub fn is_seen_through(&self, id: &str) -> bool {
        Marker::of(self.config(), id).0.exists()
    }

    /// Has no server go on with the run `id`.
    pub fn give_up(&self, id: &str) {
        Marker::of(self.config(), id).clear();
    }

    pub(super) async fn resume_durable_runs(&self) {
        let markers = self.config().home().join(FOLDER).read_dir().into_iter().flatten().flatten();
        let ids: Vec<String> = markers.filter_map(|it| it.file_name().into_string().ok()).collect();
        for id in ids {
            if let Err(error) = self.resume_durable(&id).await {
                tracing::warn!(%error, "the run {id} is not resumed");
                self.give_up(&id);
            }
        }
    }

    async fn resume_durable(&self, id: &str) -> Result<(), AppError> {
        let Ok(slot) = self.wait_for_slot().await else { return Ok(()) };
        let listing =
            self.config().traces().entry(id).map(|it| it.listing()).transpose()?.flatten();
        match listing.filter(|_| self.is_seen_through(id)).map(|it| (it.state, it.path)) {
            Some((RunState::Running, _)) => {}
            Some((RunState::Interrupted | RunState::Ended(Status::Cancelled), path)) => {
                let trace = Trace::open(path)?;
                self.launch((slot, Attendance::Durable), self.launcher(), |it| {
                    it.resume(&trace, None)
                })
                .await?;
            }
            _ => self.give_up(id),
        }
        Ok(())
    }
}
