//! The back end in a folder, under real processes that are killed and frozen at random.
//!
//! Each test starts copies of itself, which find their role in a variable and report on stdout.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use folkmoot_channel::{FileBackend, FileChannel};
use folkmoot_core::backend::Backend;
use folkmoot_core::shared::Draft;
use folkmoot_core::{Channel, ChannelMessage};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use serde_json::json;

const ROLE: &str = "FOLKMOOT_TEST_ROLE";
const READERS: [&str; 2] = ["prompt", "lagging"];

#[derive(Debug, Serialize, Deserialize)]
enum Report {
    Sent(ChannelMessage),
    Received { inbox: String, life: u32, message: ChannelMessage },
    Acknowledged { inbox: String, id: String },
    Counted(u64),
    Removed(u64),
}

impl Report {
    fn tell(self) {
        // In one write, so that a kill leaves no half line. The test's end breaks the pipe.
        let line = format!("\n{}\n", json!(self));
        std::io::stdout().write_all(line.as_bytes()).unwrap();
    }
}

/// A copy of the running test, with the role and the number of its life. Killed when dropped.
struct Player {
    child: Child,
    listener: Option<JoinHandle<()>>,
}

impl Player {
    fn start(folder: &Path, role: &str, life: u32, reports: &mpsc::Sender<Report>) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
            .env(ROLE, json!([role, life]).to_string())
            .current_dir(folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, reports) = (BufReader::new(child.stdout.take().unwrap()), reports.clone());
        let listener = std::thread::spawn(move || {
            for line in output.lines().map_while(Result::ok).filter(|it| it.starts_with('{')) {
                let _ = reports.send(serde_json::from_str(&line).unwrap());
            }
        });
        Self { child, listener: Some(listener) }
    }

    fn role() -> Option<(String, u32)> {
        std::env::var(ROLE).ok().map(|role| serde_json::from_str(&role).unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        let status = self.child.wait().unwrap();
        // All that it reported comes before anything from the one that takes its place.
        self.listener.take().unwrap().join().unwrap();
        assert!(status.code().is_none() || std::thread::panicking(), "a player failed");
    }
}

fn next(reports: &mpsc::Receiver<Report>) -> Report {
    reports.recv_timeout(Duration::from_secs(120)).expect("nothing happens any more")
}

async fn send(sender: &str, life: u32) {
    let channel = FileChannel::open(".").unwrap();
    for n in 0.. {
        let draft = match n % 5 {
            0 => Draft::broadcast(sender, "hi"),
            _ => Draft::direct(sender, READERS[n % 2], "hi"),
        };
        // A sender's ids sort in the order of sending.
        let message = ChannelMessage::new(draft, format!("{life:06}-{n:09}"), 0);
        channel.send(message.clone()).await.unwrap();
        Report::Sent(message).tell();
    }
}

async fn read(inbox: &str, life: u32) {
    let channel = FileChannel::open(".").unwrap();
    let mut held = Vec::new();
    loop {
        channel.readable(inbox).await.unwrap();
        let mut batch = channel.receive(inbox).await.unwrap();
        for message in batch.iter().cloned() {
            Report::Received { inbox: inbox.into(), life, message }.tell();
        }
        if inbox == "lagging" {
            std::mem::swap(&mut batch, &mut held);
        }
        channel.acknowledge(inbox, &batch).await.unwrap();
        for message in batch {
            Report::Acknowledged { inbox: inbox.into(), id: message.id().into() }.tell();
        }
    }
}

/// What has happened to the mail, checked as it is reported. Keys begin with the inbox.
#[derive(Default)]
struct Audit {
    sent: usize,
    owed: HashSet<(String, String)>,
    received: HashSet<(String, String)>,
    acknowledged: HashSet<(String, String)>,
    /// The latest id from each sender: to each life of a reader, and with `None` to any.
    latest: HashMap<(String, String, Option<u32>), String>,
    redelivered: usize,
}

impl Audit {
    fn note(&mut self, report: Report) {
        match report {
            Report::Sent(message) => {
                self.sent += 1;
                let inboxes = message.recipient().map_or(READERS.to_vec(), |one| vec![one]);
                let keys = inboxes.into_iter().map(|inbox| (inbox.into(), message.id().into()));
                self.owed.extend(keys.filter(|key| !self.received.contains(key)));
            }
            Report::Received { inbox, life, message } => {
                let key = (inbox.clone(), message.id().to_owned());
                assert!(!self.acknowledged.contains(&key), "{key:?} came though acknowledged");
                self.owed.remove(&key);
                let is_new = self.received.insert(key);
                self.redelivered += usize::from(!is_new);
                for life in [Some(life)].into_iter().chain(is_new.then_some(None)) {
                    let key = (inbox.clone(), message.sender().to_owned(), life);
                    let before = self.latest.insert(key, message.id().to_owned());
                    assert!(before.as_deref() < Some(message.id()), "{message:?} after {before:?}");
                }
            }
            Report::Acknowledged { inbox, id } => assert!(self.acknowledged.insert((inbox, id))),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn killing_senders_and_readers_loses_no_mail_and_keeps_its_order() {
    match Player::role() {
        Some((inbox, life)) if READERS.contains(&&*inbox) => return read(&inbox, life).await,
        Some((sender, life)) => return send(&sender, life).await,
        None => {}
    }
    let folder = tempfile::tempdir().unwrap();
    let channel = FileChannel::open(&folder).unwrap();
    READERS.iter().for_each(|name| channel.register(name));
    channel.history().await.unwrap();

    let (reporter, reports) = mpsc::channel();
    let roles: Vec<_> = READERS.into_iter().chain("a b c d e f g h".split(' ')).collect();
    let mut lives = 0;
    let mut start = |index: usize| {
        lives += 1;
        Some(Player::start(folder.path(), roles[index], lives, &reporter))
    };
    let mut players: Vec<_> = (0..roles.len()).map(&mut start).collect();
    let (mut audit, mut random) = (Audit::default(), fastrand::Rng::with_seed(6));
    while audit.sent < 10_000 || audit.redelivered == 0 {
        let until = audit.sent + random.usize(1..300);
        while audit.sent < until {
            audit.note(next(&reports));
        }
        let among = if random.bool() { READERS.len() } else { roles.len() };
        let victim = random.usize(..among);
        players[victim] = None;
        players[victim] = start(victim);
    }
    players.truncate(READERS.len());
    reports.try_iter().for_each(|report| audit.note(report));
    while !audit.owed.is_empty() {
        audit.note(next(&reports));
    }
    drop(players);
    reports.try_iter().for_each(|report| audit.note(report));

    let history = channel.history().await.unwrap();
    let kept: HashSet<_> = history.iter().map(ChannelMessage::id).collect();
    assert!(audit.received.iter().all(|(_, id)| kept.contains(id.as_str())));
    assert!(!folder.path().join("damaged").exists());
    println!("{} sent, {} lives, {} redelivered", audit.sent, lives, audit.redelivered);
}

/// Adds one to a row, and makes or removes another.
async fn count(backend: &FileBackend, mut report: impl FnMut(Report)) {
    match backend.get("churn", "n").await.unwrap() {
        Some(row) if backend.remove("churn", "n", row.revision).await.unwrap() => {
            report(Report::Removed(row.revision));
        }
        _ => _ = backend.put("churn", "n", None, &json!(0)).await.unwrap(),
    }
    loop {
        let row = backend.get("count", "n").await.unwrap().expect("the row was missed");
        let next = row.value.as_u64().unwrap() + 1;
        if backend.put("count", "n", Some(row.revision), &json!(next)).await.unwrap().is_some() {
            return report(Report::Counted(next));
        }
    }
}

#[tokio::test]
async fn a_writer_that_is_frozen_or_killed_blocks_nobody_and_cannot_win_late() {
    if Player::role().is_some() {
        let backend = FileBackend::open(".").unwrap();
        loop {
            count(&backend, Report::tell).await;
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let backend = FileBackend::open(&folder).unwrap();
    backend.put("count", "n", None, &json!(0)).await.unwrap();
    let (reporter, reports) = mpsc::channel();
    let start = || Player::start(folder.path(), "writer", 0, &reporter);
    let mut players = [start(), start(), start()];
    let (mut all, mut random, mut kills) = (Vec::new(), fastrand::Rng::with_seed(7), 0);
    for _ in 0..60 {
        all.extend(reports.try_iter());
        all.push(next(&reports));
        std::thread::sleep(Duration::from_micros(random.u64(..5_000)));
        players.iter().for_each(|player| player.signal(Signal::STOP));
        for _ in 0..3 {
            let counting = count(&backend, |report| all.push(report));
            tokio::time::timeout(Duration::from_secs(120), counting).await.expect("blocked");
        }
        if random.bool() {
            players[random.usize(..3)] = start();
            kills += 1;
        }
        players.iter().for_each(|player| player.signal(Signal::CONT));
    }
    kills += players.len();
    drop(players);

    let (mut counted, mut removed) = (HashSet::new(), HashSet::new());
    for report in all.into_iter().chain(reports.try_iter()) {
        match report {
            Report::Counted(n) => assert!(counted.insert(n), "two writers won {n}"),
            Report::Removed(revision) => assert!(removed.insert(revision)),
            other => panic!("{other:?}"),
        }
    }
    // A writer that is killed may have won without saying so.
    let total = backend.get("count", "n").await.unwrap().unwrap().value.as_u64().unwrap();
    assert!((counted.len()..=counted.len() + kills).contains(&(total as usize)));
    count(&backend, drop).await;
    backend.get("count", "n").await.unwrap();
    assert_eq!(folder.path().join("rows/count/n").read_dir().unwrap().count(), 2);
    assert!(!folder.path().join("damaged").exists());
}
