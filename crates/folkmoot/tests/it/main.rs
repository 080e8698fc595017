//! The library as a whole, over real sockets and files.

mod ceiling;
mod context;
mod delegation;
mod effects;
mod faults;
mod fold;
mod journal;
mod oversight;
mod prefix;
mod replay;
mod resume;
mod reuse;
mod stops;

use std::path::Path;
use std::time::Duration;

use folkmoot::http::{Api, HttpProvider};
use folkmoot::trace::{FileJournal, Trace};
use folkmoot::{Pool, Runtime, Tape};
use folkmoot_testkit::FakeServer;

/// A runtime whose default model is `server`, with short waits between retries.
fn runtime_on(server: &FakeServer) -> Runtime {
    let provider = HttpProvider::builder("lab", Api::OpenAiChat, server.url()).build().unwrap();
    let wait = Duration::from_millis(1);
    Runtime::builder().provider("lab", provider).default_model("lab/m").backoff(wait, wait).build()
}

fn recording(path: &Path) -> Tape {
    FileJournal::create(path).unwrap().tape()
}

/// A pool that replays `path`, on a runtime with no model at all.
fn replaying(path: &Path) -> Pool {
    Runtime::builder()
        .build()
        .collaborate()
        .tape(Trace::open(path).unwrap().replay().unwrap())
        .open()
        .unwrap()
}

/// The tool results in a request, in order.
fn results(request: &folkmoot::mock::MockRequest) -> Vec<&str> {
    request
        .messages
        .iter()
        .flat_map(folkmoot::Message::tool_results)
        .map(|result| result.content.as_str())
        .collect()
}
