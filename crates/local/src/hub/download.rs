//! One file into the cache: resumed where it broke off, and named only once its hash is right.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use folkmoot_core::{ModelError, ModelErrorKind};
use reqwest::StatusCode;

use super::cache::Cache;
use super::client::{Client, RemoteFile, cause};
use crate::Progress;

/// Transfers of one file, each of which goes on from the one before.
const ATTEMPTS: usize = 5;

/// Bytes between two reports of progress.
const REPORT_EVERY: u64 = 1 << 20;

/// Safe to cancel: what has arrived is kept for the next time.
pub(super) async fn download(
    client: &Client,
    cache: &Cache,
    file: &RemoteFile,
    on_progress: &dyn Fn(Progress),
) -> Result<(), ModelError> {
    let is_cached = || cache.snapshot(&file.commit).join(&file.name).exists();
    if is_cached() {
        return Ok(());
    }
    let disk = |error: io::Error| cache.failure(&error);
    let blob = cache.blob(&file.etag);
    let partial = blob.with_extension("incomplete");
    let transfer = Transfer { client, cache, file, partial: &partial, on_progress };

    let show_other_download = || transfer.report(length(&partial), file.size);
    let _lock = cache.lock(&file.etag, show_other_download).await.map_err(disk)?;
    if !blob.exists() && !is_cached() {
        transfer.until_verified().await?;
        fs::rename(&partial, &blob).map_err(disk)?;
    }
    cache.link(file).map_err(disk)
}

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

struct Transfer<'a> {
    client: &'a Client,
    cache: &'a Cache,
    file: &'a RemoteFile,
    partial: &'a Path,
    on_progress: &'a dyn Fn(Progress),
}

impl Transfer<'_> {
    async fn until_verified(&self) -> Result<(), ModelError> {
        let disk = |error: io::Error| self.cache.failure(&error);
        let mut attempts = 1..ATTEMPTS;
        loop {
            let is_resumed = length(self.partial) > 0;
            let may_retry = attempts.next().is_some();
            match self.append().await {
                Err(error) if error.kind() == ModelErrorKind::Interrupted && may_retry => continue,
                outcome => outcome?,
            }
            if self.file.etag.matches(self.partial).map_err(disk)? {
                return Ok(());
            }
            fs::remove_file(self.partial).map_err(disk)?;
            // The fault may lie in what a crash left behind.
            if !(is_resumed && may_retry) {
                let message = format!(
                    "the download of {} is damaged: its hash is not {}. It has been deleted; run \
                     this again, and if that fails too, check HF_ENDPOINT and any proxy",
                    self.file.name, self.file.etag
                );
                return Err(ModelError::new(ModelErrorKind::InvalidReply, message).unbilled());
            }
        }
    }

    async fn append(&self) -> Result<(), ModelError> {
        let disk = |error: io::Error| self.cache.failure(&error);
        let mut done = length(self.partial);
        let Some(mut response) = self.client.get(self.file, done).await? else { return Ok(()) };
        let opened = if response.status() == StatusCode::PARTIAL_CONTENT {
            File::options().create(true).append(true).open(self.partial)
        } else {
            done = 0;
            File::create(self.partial)
        };
        let mut output = opened.map_err(disk)?;
        let total = self.file.size.or(response.content_length().map(|rest| done + rest));

        self.report(done, total);
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broke_off(error))? {
            output.write_all(&chunk).map_err(disk)?;
            let before = done;
            done += chunk.len() as u64;
            if total.is_some_and(|total| done > total) {
                // It can no longer match its hash, and might never end.
                return Ok(());
            }
            if done / REPORT_EVERY != before / REPORT_EVERY {
                self.report(done, total);
            }
        }
        self.report(done, total);
        output.sync_all().map_err(disk)
    }

    fn report(&self, done: u64, total: Option<u64>) {
        (self.on_progress)(Progress::Downloading { file: self.file.name.clone(), done, total });
    }

    fn broke_off(&self, error: reqwest::Error) -> ModelError {
        let message = format!(
            "the download of {} broke off: {}. Check the network and run this again; it goes on \
             from where it stopped",
            self.file.name,
            cause(error)
        );
        ModelError::new(ModelErrorKind::Interrupted, message).unbilled()
    }
}
