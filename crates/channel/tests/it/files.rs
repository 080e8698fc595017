//! The back end in a folder.

use std::fs;
use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use folkmoot_channel::{FileBackend, FileChannel};
use folkmoot_core::backend::{Backend, Change};
use folkmoot_core::shared::Draft;
use folkmoot_core::{Channel, ChannelMessage};
use folkmoot_testkit::conformance::Subject;
use futures::StreamExt;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::{contents, to_critic};

async fn fresh() -> Option<Subject> {
    let folder = tempdir().unwrap();
    Some(Subject::new(move || ready(Arc::new(FileBackend::open(&folder).unwrap()) as _)))
}

folkmoot_testkit::conformance_suite!(fresh());

fn open(folder: &TempDir) -> FileChannel {
    let channel = FileChannel::open(folder).unwrap();
    channel.register("critic");
    channel
}

async fn send_all(channel: &FileChannel, texts: &[&str]) {
    for text in texts {
        channel.send(to_critic(*text)).await.unwrap();
    }
}

/// Every file and folder below `folder`, sorted.
fn tree(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = entries.flat_map(|path| [tree(&path), vec![path]].concat()).collect();
    paths.sort();
    paths
}

fn ending_in(ending: &str, folder: &TempDir, below: &str) -> Vec<PathBuf> {
    let paths = tree(&folder.path().join(below)).into_iter();
    paths.filter(|path| path.extension().is_some_and(|it| it == ending)).collect()
}

fn texts(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().filter_map(|path| fs::read_to_string(path).ok()).collect()
}

#[tokio::test]
async fn a_message_is_a_json_file_in_the_inbox_until_it_is_acknowledged() {
    let folder = tempdir().unwrap();
    let channel = open(&folder);
    send_all(&channel, &["a"]).await;
    let mail = channel.receive("critic").await.unwrap();
    let stored = r#"{"id":"a","sender":"planner","recipient":"critic","kind":"message","content":"a","hops":0,"unix_ms":0}"#;
    assert_eq!(texts(&ending_in("json", &folder, "inboxes/critic")), [stored]);
    channel.acknowledge("critic", &mail).await.unwrap();
    assert!(ending_in("json", &folder, "inboxes").is_empty());
    assert_eq!(texts(&ending_in("json", &folder, "archive")), [stored]);
}

#[tokio::test]
async fn an_inbox_has_one_reader_while_mail_is_on_loan() {
    let folder = tempdir().unwrap();
    let (first, second) = (open(&folder), open(&folder));
    send_all(&first, &["same id", "same id"]).await;
    let lent = first.receive("critic").await.unwrap();
    send_all(&second, &["b"]).await;
    assert!(second.receive("critic").await.unwrap().is_empty());
    first.acknowledge("critic", &lent).await.unwrap();
    assert_eq!(contents(&second.receive("critic").await.unwrap()), ["b"]);
}

#[tokio::test]
async fn a_full_inbox_holds_the_sender_back_until_mail_is_acknowledged() {
    let folder = tempdir().unwrap();
    let sender = open(&folder).max_inbox_messages(2).send_timeout(Duration::MAX);
    let reader = open(&folder);
    send_all(&sender, &["a"]).await;
    send_all(&reader, &["b"]).await;
    let lent = reader.receive("critic").await.unwrap();
    let mut third = sender.send(to_critic("c"));
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut third).await.is_err());
    reader.acknowledge("critic", &lent[..1]).await.unwrap();
    third.await.unwrap();
    assert_eq!(contents(&reader.receive("critic").await.unwrap()), ["c"]);
}

#[tokio::test]
async fn an_inbox_that_stays_full_fails_the_send_for_everyone() {
    let folder = tempdir().unwrap();
    let channel = open(&folder).max_inbox_bytes(1_000).send_timeout(Duration::ZERO);
    channel.register("author");
    send_all(&channel, &[&"over the limit, but alone".repeat(100)]).await;
    let broadcast = ChannelMessage::new(Draft::broadcast("planner", "b"), "b", 0);
    let error = channel.send(broadcast).await.unwrap_err().to_string();
    assert!(error.starts_with("the inbox of `critic` is full") && error.contains("1,000 bytes"));
    assert!(channel.receive("author").await.unwrap().is_empty());
    assert_eq!(channel.history().await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_history_limit_never_affects_delivery() {
    let folder = tempdir().unwrap();
    let with_limit = |limit: usize| {
        FileChannel::open(folder.path().join(limit.to_string())).unwrap().history_limit(limit)
    };
    crate::the_history_limit_never_affects_delivery(with_limit).await;
    assert!(!folder.path().join("0/archive").exists());
}

#[tokio::test]
async fn the_archive_rotates() {
    let folder = tempdir().unwrap();
    let channel = open(&folder).history_limit(1_000);
    let sent: Vec<_> = (0..4_500).map(|n| n.to_string()).collect();
    send_all(&channel, &sent.iter().map(String::as_str).collect::<Vec<_>>()).await;
    assert_eq!(contents(&channel.history().await.unwrap()), sent[3_500..]);
    assert!(ending_in("json", &folder, "archive").len() <= 3_000);
    assert_eq!(contents(&channel.receive("critic").await.unwrap()), sent);
}

#[tokio::test]
async fn damaged_mail_is_set_aside_and_blocks_nothing() {
    let folder = tempdir().unwrap();
    let channel = open(&folder);
    send_all(&channel, &["a", "torn", "emptied", "a folder", "edited"]).await;
    let files = ending_in("json", &folder, "inboxes");
    fs::write(&files[1], "{\"id\":").unwrap();
    fs::write(&files[2], "").unwrap();
    fs::remove_file(&files[3]).and_then(|()| fs::create_dir(&files[3])).unwrap();
    fs::write(&files[4], format!("\u{feff}{}\r\n", texts(&files[4..])[0])).unwrap();
    for stray in ["inboxes/critic/notes.txt", "inboxes/critic/.DS_Store", "inboxes/readme"] {
        fs::write(folder.path().join(stray), "mine").unwrap();
    }
    channel.send(ChannelMessage::new(Draft::broadcast("planner", "z"), "z", 0)).await.unwrap();

    assert_eq!(contents(&channel.receive("critic").await.unwrap()), ["a", "edited", "z"]);
    let notes = texts(&ending_in("why", &folder, "damaged"));
    assert_eq!(notes.len(), 4);
    assert!(notes.iter().any(|it| it.contains(files[1].to_str().unwrap()) && it.contains("EOF")));
    let kept = texts(&tree(&folder.path().join("damaged")));
    assert!(kept.contains(&"{\"id\":".into()) && kept.contains(&"mine".into()));
    assert_eq!(contents(&channel.history().await.unwrap()), ["a", "a folder", "edited", "z"]);
}

#[tokio::test]
async fn mail_keeps_its_order_when_the_bookkeeping_is_deleted() {
    let folder = tempdir().unwrap();
    let channel = open(&folder);
    send_all(&channel, &["a"]).await;
    let count = folder.path().join("count");
    fs::rename(&tree(&count)[0], count.join("junk")).unwrap();
    fs::remove_dir_all(folder.path().join("tmp")).unwrap();
    fs::remove_file(folder.path().join("changes.log")).unwrap();
    send_all(&channel, &["b"]).await;
    assert_eq!(contents(&channel.receive("critic").await.unwrap()), ["a", "b"]);
}

#[tokio::test]
async fn a_damaged_row_is_set_aside_and_can_be_made_again() {
    let damages: [fn(&Path); 5] = [
        |content| fs::write(content, "{\"name\":").unwrap(),
        |content| fs::remove_file(content).unwrap(),
        |content| fs::rename(content, content.with_file_name(".copy")).unwrap(),
        |content| fs::remove_file(content).and_then(|()| fs::create_dir(content)).unwrap(),
        |content| {
            let row = content.parent().unwrap();
            fs::remove_dir_all(row).and_then(|()| fs::write(row, "a file")).unwrap();
        },
    ];
    for damage in damages {
        let folder = tempdir().unwrap();
        let backend = FileBackend::open(&folder).unwrap();
        for name in ["bad", "good"] {
            backend.put("f", name, None, &json!(1)).await.unwrap().unwrap();
        }
        damage(&ending_in("json", &folder, "rows/f/bad")[0]);
        assert_eq!(backend.get("f", "bad").await.unwrap(), None);
        assert_eq!(backend.names("f").await.unwrap(), ["good"]);
        assert_eq!(backend.put("f", "bad", Some(1), &json!(2)).await.unwrap(), None);
        backend.put("f", "bad", None, &json!(2)).await.unwrap().unwrap();
        assert_eq!(backend.get("f", "bad").await.unwrap().unwrap().value, json!(2));
        let notes = texts(&ending_in("why", &folder, "damaged"));
        let row = folder.path().join("rows/f/bad");
        assert!(!notes.is_empty() && notes.iter().all(|it| it.starts_with(row.to_str().unwrap())));
    }
}

#[tokio::test]
async fn a_watch_outlives_its_back_end_and_the_loss_of_the_log() {
    let folder = tempdir().unwrap();
    let mut changes = FileBackend::open(&folder).unwrap().watch("f").await.unwrap();
    fs::remove_file(folder.path().join("changes.log")).unwrap();
    assert_eq!(changes.next().await, Some(Change::Unknown));
    FileBackend::open(&folder).unwrap().put("f", "n", None, &json!(1)).await.unwrap();
    assert_eq!(changes.next().await, Some(Change::Row("n".into())));
}

#[tokio::test]
async fn what_is_removed_or_abandoned_leaves_nothing_behind() {
    let folder = tempdir().unwrap();
    let backend = FileBackend::open(&folder).unwrap();
    let first = backend.put("f", "n", None, &json!(1)).await.unwrap();
    let second = backend.put("f", "n", first, &json!(2)).await.unwrap();
    backend.remove("f", "n", second.unwrap()).await.unwrap();
    backend.channel("s").history().await.unwrap();
    backend.remove_channel("s").await.unwrap();
    let [old, new] = ["tmp/old", "tmp/new"].map(|name| folder.path().join(name));
    fs::File::create(old).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::write(&new, "").unwrap();

    FileBackend::open(&folder).unwrap();
    assert_eq!(["rows", "channels", "tmp"].map(|it| tree(&folder.path().join(it))).concat(), [new]);
}

#[cfg(unix)]
#[tokio::test]
async fn everything_is_private_and_inside_the_folder() {
    use std::os::unix::fs::PermissionsExt;

    let outer = tempdir().unwrap();
    let root = outer.path().join("a/b/c/hub");
    let backend = FileBackend::open(&root).unwrap();
    let absolute = outer.path().join("escaped");
    for name in ["..", "../../..", absolute.to_str().unwrap()] {
        backend.put(name, name, None, &json!(1)).await.unwrap().unwrap();
        let channel = backend.channel(name);
        channel.register(name);
        channel.send(ChannelMessage::new(Draft::direct("a", name, "hi"), name, 0)).await.unwrap();
        assert_eq!(channel.receive(name).await.unwrap().len(), 1);
    }
    for path in tree(outer.path()) {
        assert!(path.starts_with(&root) || root.starts_with(&path), "{path:?}");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[tokio::test]
async fn a_folder_that_cannot_be_used_is_refused_with_the_reason() {
    let folder = tempdir().unwrap();
    let format = folder.path().join("format.json");
    fs::write(&format, r#"{"version":2,"more":true}"#).unwrap();
    let error = FileBackend::open(&folder).unwrap_err().to_string();
    assert!(error.ends_with("has format 2, and this folkmoot reads format 1; upgrade folkmoot"));
    let error = FileChannel::open(&format).unwrap_err().to_string();
    assert!(error.contains("format.json") && error.ends_with("move the file that is in the way"));

    fs::write(&format, "").unwrap();
    let backend = FileBackend::open(&folder).unwrap();
    assert_eq!(texts(&[format]), [r#"{"version":1}"#]);
    assert!(backend.channel("").history().await.is_err());
    assert!(backend.remove_channel("").await.is_err());
}
