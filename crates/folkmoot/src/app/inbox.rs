//! Responding to a run's question from another process, such as the dashboard's.
//!
//! While a run asks, it keeps an empty file in the home, and takes the response that appears beside it.
//! The files are not beside the trace, since that may be where the run's own agents can write.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::approval::{Approver, Question, Response};
use folkmoot_core::async_trait;
use folkmoot_trace::{create_private_dir, private_options};

use super::{Config, short_digest};

const LOOK_EVERY: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// Where one run's responses arrive.
#[derive(Debug, Clone)]
pub struct Inbox {
    dir: PathBuf,
    run_id: String,
}

impl Config {
    /// The inbox of the run with this id.
    #[doc(hidden)]
    pub fn inbox(&self, run_id: &str) -> Inbox {
        Inbox { dir: self.home().join("questions"), run_id: run_id.to_owned() }
    }
}

impl Inbox {
    /// Whether the run, if it is going, would take a response to the question with this id.
    pub fn is_open(&self, question: &str) -> bool {
        let files = self.files(question);
        files.asked.exists() && !files.response.exists()
    }

    /// Hands `response` in, waits a moment until it is taken, and says whether it was the first.
    pub async fn respond(&self, question: &str, response: &Response) -> bool {
        let files = self.files(question);
        let write = || {
            let mut file = private_options().create_new(true).open(&files.response)?;
            file.write_all(&serde_json::to_vec(response)?)
        };
        let is_handed_in = files.asked.exists() && write().is_ok();
        let taken = async {
            while is_handed_in && files.asked.exists() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let _ = tokio::time::timeout(LONGEST_WAIT, taken).await;
        is_handed_in
    }

    /// An approver that takes the first response, of `own` or of this inbox.
    pub(super) fn beside(self, own: Arc<dyn Approver>) -> impl Approver {
        Either(own, self)
    }

    async fn receive(&self, question: &Question) -> io::Result<Response> {
        let open = OpenQuestion(self.files(&question.id));
        create_private_dir(&self.dir)?;
        // One that came too late for an earlier process is no response to this one.
        let _ = fs::remove_file(&open.0.response);
        private_options().create(true).open(&open.0.asked)?;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let written = fs::read(&open.0.response).ok();
            if let Some(response) = written.and_then(|it| serde_json::from_slice(&it).ok()) {
                return Ok(response);
            }
        }
    }

    fn files(&self, question: &str) -> Files {
        let asked = self.dir.join(short_digest(&format!("{} {question}", self.run_id)));
        Files { response: asked.with_extension("json"), asked }
    }
}

struct Files {
    asked: PathBuf,
    response: PathBuf,
}

struct OpenQuestion(Files);

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        let _ = [&self.0.asked, &self.0.response].map(fs::remove_file);
    }
}

struct Either(Arc<dyn Approver>, Inbox);

#[async_trait]
impl Approver for Either {
    async fn ask(&self, question: &Question) -> Option<Response> {
        tokio::select! {
            biased;
            response = self.0.ask(question) => response,
            Ok(response) = self.1.receive(question) => Some(response),
        }
    }
}

/// An approver that never responds, and so leaves every question to the inbox.
pub(super) struct Silent;

#[async_trait]
impl Approver for Silent {
    async fn ask(&self, _: &Question) -> Option<Response> {
        std::future::pending().await
    }
}
