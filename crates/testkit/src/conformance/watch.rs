//! Watches.

use std::collections::BTreeSet;

use folkmoot_core::backend::{Change, Changes};
use futures::StreamExt;
use serde_json::json;

use super::rows::create;
use super::{Subject, cut_short, odd_names};

/// Waits until `changes` has told of all `names`, and gives the others that it named.
async fn told_of(changes: &mut Changes, names: &[String]) -> Vec<String> {
    let mut awaited: BTreeSet<_> = names.iter().collect();
    let mut others = Vec::new();
    for step in 0.. {
        if awaited.is_empty() {
            break;
        }
        // Giving up on a wait must lose nothing.
        let change = match cut_short(step % 4, changes.next()).await {
            Some(change) => change,
            None => changes.next().await,
        };
        match change.expect("the watch ended") {
            Change::Row(name) if names.contains(&name) => _ = awaited.remove(&name),
            Change::Row(name) => others.push(name),
            _ => awaited.clear(),
        }
    }
    others
}

pub async fn every_kind_of_write_is_told_to_every_watcher(subject: &Subject) {
    let (here, there) = (subject.connect().await, subject.connect().await);
    let changed = create(&*here, "f", "changed", json!(0)).await;
    let removed = create(&*here, "f", "removed", json!(0)).await;
    drop(there.watch("f").await.unwrap());
    let mut watches = Vec::new();
    for backend in [&here, &there, &there] {
        watches.push(backend.watch("f").await.unwrap());
    }
    let mut all_hear_of = async |name: &str| {
        for changes in &mut watches {
            told_of(changes, &[name.to_owned()]).await;
        }
    };
    create(&*here, "f", "made", json!(1)).await;
    all_hear_of("made").await;
    assert!(there.get("f", "made").await.unwrap().is_some());
    here.put("f", "changed", Some(changed), &json!(1)).await.unwrap().unwrap();
    all_hear_of("changed").await;
    assert!(here.remove("f", "removed", removed).await.unwrap());
    all_hear_of("removed").await;
}

pub async fn a_watcher_is_told_any_name(subject: &Subject) {
    let (here, there, names) = (subject.connect().await, subject.connect().await, odd_names());
    let mut changes = there.watch("a.*/>").await.unwrap();
    for name in &names {
        create(&*here, "a.*/>", name, json!(0)).await;
    }
    assert_eq!(told_of(&mut changes, &names).await, [""; 0]);
}

pub async fn a_watcher_that_reads_late_misses_nothing(subject: &Subject) {
    let (here, there) = (subject.connect().await, subject.connect().await);
    // A folder that was emptied is still watched.
    let mut changes = there.watch("f").await.unwrap();
    let only = create(&*here, "f", "0", json!(0)).await;
    assert!(here.remove("f", "0", only).await.unwrap());
    let names: Vec<_> = (0..300).map(|n| n.to_string()).collect();
    for name in &names {
        create(&*here, "f", name, json!(0)).await;
    }
    assert_eq!(told_of(&mut changes, &names).await, [""; 0]);
}

pub async fn a_watcher_is_not_told_of_other_folders(subject: &Subject) {
    let backend = subject.connect().await;
    let mut changes = backend.watch("f").await.unwrap();
    for folder in ["F", "f/g", "f.g", "ff"] {
        create(&*backend, folder, "theirs", json!(0)).await;
    }
    create(&*backend, "f", "ours", json!(0)).await;
    assert_eq!(told_of(&mut changes, &["ours".to_owned()]).await, [""; 0]);
}
