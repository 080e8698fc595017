//! A fresh back end, and what the tests share.

use std::any::Any;
use std::fmt::Debug;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_channel::{FileBackend, MemoryBackend};
use folkmoot_core::approval::Question;
use folkmoot_core::backend::Backend;
use folkmoot_core::event::Note;
use folkmoot_core::{Event, Record};
use folkmoot_nats::NatsBackend;
use folkmoot_tasks::{Hub, Lease, NewTask, Task, TaskError, Work, Worker, WorkerSummary};
use folkmoot_testkit::NatsServer;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::link::Link;

/// Longer than any test may take, so that a busy machine loses no lease.
pub(crate) const LONG: Duration = Duration::from_secs(3_600);

/// The lease of a process that is meant to lose it.
pub(crate) const SHORT: Duration = Duration::from_millis(300);

pub(crate) struct World {
    pub(crate) backend: Arc<dyn Backend>,
    _keeps: Box<dyn Any>,
}

impl World {
    pub(crate) fn memory() -> Self {
        Self { backend: Arc::new(MemoryBackend::new()), _keeps: Box::new(()) }
    }

    pub(crate) fn files() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { backend: Arc::new(FileBackend::open(dir.path()).unwrap()), _keeps: Box::new(dir) }
    }

    pub(crate) async fn nats() -> Option<Self> {
        let server = NatsServer::start()?;
        let backend = NatsBackend::builder(server.url()).connect().await.unwrap();
        Some(Self { backend: Arc::new(backend), _keeps: Box::new(server) })
    }

    /// In paused time, the limit is below the span after which listeners look again unasked, so
    /// a missed change fails the test.
    pub(crate) async fn run(self, test: impl AsyncFnOnce(&Self)) {
        let limit = Duration::from_secs(if self.backend.is_durable() { 600 } else { 50 });
        tokio::time::timeout(limit, test(&self)).await.expect("the test hangs");
    }

    /// The hub of a new process.
    pub(crate) fn hub(&self) -> Hub {
        self.process().0
    }

    pub(crate) fn process(&self) -> (Hub, Arc<Link>) {
        let link = Arc::new(Link::new(Arc::clone(&self.backend)));
        (Hub::new(link.clone()).lease(LONG), link)
    }

    pub(crate) async fn rows(&self, folder: &str) -> Vec<String> {
        self.backend.names(folder).await.unwrap()
    }
}

/// Delegates from `lead` to `coder`, and gives the id.
pub(crate) async fn delegate(hub: &Hub, description: &str) -> String {
    hub.delegate(NewTask::new("lead", "coder", description)).await.unwrap().id().to_owned()
}

pub(crate) async fn claim(hub: &Hub, id: &str) -> Lease {
    hub.claim(id).await.unwrap().expect("the task is not free")
}

pub(crate) async fn echo(lease: Lease) -> Work {
    Work::completed(lease.task().description())
}

/// Asks once, and completes with the response.
pub(crate) async fn inquire(lease: Lease) -> Work {
    match lease.task().response() {
        Some(response) => Work::completed(format!("{response:?}")),
        None => Work::asks(question("which")),
    }
}

pub(crate) async fn work_once<F: Future<Output = Work>>(
    hub: &Hub,
    handler: impl Fn(Lease) -> F,
) -> WorkerSummary {
    Worker::new(hub.clone(), "coder").once(true).run(handler, pending()).await.unwrap()
}

/// A worker on a tokio task of its own.
pub(crate) struct Running(oneshot::Sender<()>, JoinHandle<Result<WorkerSummary, TaskError>>);

pub(crate) fn start<F: Future<Output = Work> + Send + 'static>(
    worker: Worker,
    handler: impl Fn(Lease) -> F + Send + Sync + 'static,
) -> Running {
    let (stop, stopped) = oneshot::channel();
    Running(stop, tokio::spawn(worker.run(handler, async { drop(stopped.await) })))
}

impl Running {
    pub(crate) async fn stop(self) -> WorkerSummary {
        drop(self.0);
        self.1.await.unwrap().unwrap()
    }

    pub(crate) fn abort(self) {
        self.1.abort();
    }
}

pub(crate) fn question(id: &str) -> Question {
    Question::new(id.to_owned(), "coder".to_owned(), "Which branch?".to_owned(), false, None)
}

pub(crate) fn record(seq: u64) -> Record {
    Record::new(seq, 0, None, Event::Note(Note::new("mark".to_owned(), Value::Null)))
}

pub(crate) fn history(task: &Task) -> String {
    task.history().iter().map(|step| step.status.to_string()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub(crate) fn assert_refused(result: Result<impl Debug, TaskError>, part: &str) {
    match result {
        Err(TaskError::Refused(reason)) => assert!(reason.contains(part), "{reason}"),
        other => panic!("not refused with {part:?}: {other:?}"),
    }
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
