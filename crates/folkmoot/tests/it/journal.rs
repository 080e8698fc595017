//! The stored form.

use std::fs;
use std::path::{Path, PathBuf};

use folkmoot::mock::Mock;
use folkmoot::trace::{FileJournal, Trace, TraceDir, TraceError};
use folkmoot::{Agent, Event, Runtime};

use crate::{recording, replaying};

async fn talk(dir: &Path, turns: usize) -> (PathBuf, Mock) {
    let (path, mock) = (dir.join(format!("{turns}.jsonl")), Mock::new());
    let pool = Runtime::new(mock.clone()).collaborate().tape(recording(&path)).open().unwrap();
    let session = pool.add(Agent::new("审稿").system("Review.")).unwrap();
    for turn in 0..turns {
        session.send(format!("Turn {turn:04}: {}", "é".repeat(40))).await.unwrap();
    }
    pool.close().await.unwrap();
    (path, mock)
}

fn count(path: &Path) -> Result<usize, TraceError> {
    Trace::open(path)?.records()?.try_fold(0, |count, record| record.map(|_| count + 1))
}

#[tokio::test]
async fn a_journal_cut_at_any_byte_opens_with_its_whole_lines() {
    let dir = tempfile::tempdir().unwrap();
    let (path, _) = talk(dir.path(), 2).await;
    let bytes = fs::read(&path).unwrap();
    for length in 0..=bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        let whole_lines =
            bytes[..bytes.len().min(length + 1)].iter().filter(|byte| **byte == b'\n').count();
        assert_eq!(count(&path).unwrap(), whole_lines.saturating_sub(1), "at {length}");
    }
}

#[tokio::test]
async fn damage_is_reported_with_its_line_and_what_is_new_is_skipped() {
    let dir = tempfile::tempdir().unwrap();
    let (path, _) = talk(dir.path(), 2).await;
    let text = fs::read_to_string(&path).unwrap();
    let records = count(&path).unwrap();
    let count_of = |text: String| fs::write(&path, text).map(|()| count(&path)).unwrap();

    let damaged = count_of(text.replacen("\"turn_started\",", "\"turn_started\"", 1)).unwrap_err();
    assert!(damaged.to_string().contains("line 4 is damaged"), "{damaged}");
    let later = text
        .replace("\"1.3\"", "\"1.7\"")
        .replace("{\"seq\"", "{\"type\":\"novelty\"}\n{\"novel\":1,\"seq\"");
    assert_eq!(count_of(later).unwrap(), records);
    assert_eq!(count_of(format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap(), records);
    assert!(matches!(
        count_of(text.replacen("\"1.3\"", "\"2.0\"", 1)),
        Err(TraceError::TooNew { .. })
    ));
    assert!(matches!(count_of("name = 1".into()), Err(TraceError::NotATrace(_))));
    assert!(matches!(FileJournal::create(&path), Err(TraceError::NotATrace(_))));
    assert_eq!(fs::read_to_string(&path).unwrap(), "name = 1");
}

#[tokio::test]
async fn ten_times_the_turns_give_ten_times_the_journal_and_any_prompt_is_rebuilt() {
    let dir = tempfile::tempdir().unwrap();
    let ((short, _), (long, mock)) = (talk(dir.path(), 20).await, talk(dir.path(), 200).await);
    let ratio =
        fs::metadata(&long).unwrap().len() as f64 / fs::metadata(&short).unwrap().len() as f64;
    assert!((9.0..11.0).contains(&ratio), "{ratio}");

    let trace = Trace::open(&long).unwrap();
    for turn in [1, 2, 137] {
        let (prompt, sent) =
            (&trace.prompts("审稿", turn).unwrap()[0], &mock.requests()[turn as usize - 1]);
        assert_eq!((&*prompt.system, &prompt.messages), (sent.system.as_str(), &sent.messages));
    }
    let names_its_agent = |record: folkmoot::Record| {
        record.agent.is_some()
            != matches!(record.event, Event::RunStarted(_) | Event::RunFinished(_))
    };
    assert!(trace.records().unwrap().map(Result::unwrap).all(names_its_agent));
}

#[tokio::test]
async fn a_dropped_pool_has_written_its_trace_where_only_its_owner_can_read_it() {
    let dir = tempfile::tempdir().unwrap();
    let traces = TraceDir::new(dir.path().join("traces"));
    let runtime = Runtime::builder().model(Mock::new()).recorder(traces.clone()).build();
    let pool = runtime.collaborate().open().unwrap();
    let id = pool.run_id().to_owned();
    pool.add(Agent::new("a")).unwrap().send("hi").await.unwrap();
    assert_eq!(traces.list().unwrap()[0].as_ref().unwrap().state.to_string(), "running");
    drop(pool);

    let trace = traces.find(&id[..4]).unwrap();
    assert_eq!(traces.list().unwrap()[0].as_ref().unwrap().state.to_string(), "completed");
    replaying(trace.path()).add(Agent::new("a")).unwrap().send("hi").await.unwrap();
    #[cfg(unix)]
    for (path, mode) in [(trace.path(), 0o600), (trace.path().parent().unwrap(), 0o700)] {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).unwrap()) & 0o777,
            mode
        );
    }
}

#[tokio::test]
async fn nothing_is_sent_once_the_journal_cannot_be_written() {
    use folkmoot::{BackendError, Journal, Record, Tape, async_trait};
    struct Full;
    #[async_trait]
    impl Journal for Full {
        fn append(&self, _: &Record) {}
        async fn flush(&self) -> Result<(), BackendError> {
            self.close()
        }
        async fn sync(&self) -> Result<(), BackendError> {
            self.close()
        }
        fn close(&self) -> Result<(), BackendError> {
            Err(BackendError::Failed("full".into()))
        }
    }
    let mock = Mock::new();
    let pool = Runtime::new(mock.clone())
        .collaborate()
        .tape(Tape::default().journal(std::sync::Arc::new(Full)))
        .open()
        .unwrap();
    assert_eq!(
        pool.add(Agent::new("a")).unwrap().send("hi").await.unwrap_err().to_string(),
        "full"
    );
    assert!(mock.requests().is_empty() && pool.spent().calls == 0 && pool.close().await.is_err());
}
