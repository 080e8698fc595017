//! The back end in a folder.

use std::future::ready;
use std::sync::Arc;

use folkmoot_channel::FileBackend;
use folkmoot_testkit::conformance::Subject;

async fn fresh() -> Option<Subject> {
    let folder = tempfile::tempdir().unwrap();
    Some(Subject::new(move || ready(Arc::new(FileBackend::open(&folder).unwrap()) as _)))
}

folkmoot_testkit::conformance_suite!(fresh());
