//! Rows and their revisions.

use std::collections::HashSet;

use folkmoot_core::backend::{Backend, MAX_NAME_BYTES, MAX_VALUE_BYTES, Row};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{Subject, cut_short, large_text, odd_names};

pub(super) async fn create(backend: &dyn Backend, folder: &str, name: &str, value: Value) -> u64 {
    let made = backend.put(folder, name, None, &value).await.unwrap();
    made.unwrap_or_else(|| panic!("{name:?} is already in {folder:?}"))
}

async fn value(backend: &dyn Backend, folder: &str, name: &str) -> Option<Value> {
    backend.get(folder, name).await.unwrap().map(|row| row.value)
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(0), |inner, _| Value::Array(vec![inner]))
}

pub async fn a_write_needs_the_current_revision(subject: &Subject) {
    let (here, there) = (subject.connect().await, subject.connect().await);
    assert_eq!(here.get("f", "n").await.unwrap(), None);
    for guess in [0, 1, u64::MAX] {
        assert_eq!(here.put("f", "n", Some(guess), &json!(0)).await.unwrap(), None);
        assert!(!here.remove("f", "n", guess).await.unwrap());
    }
    let first = create(&*here, "f", "n", json!(1)).await;
    assert_eq!(there.put("f", "n", None, &json!(0)).await.unwrap(), None);
    assert_eq!(there.get("f", "n").await.unwrap(), Some(Row::new(json!(1), first)));

    let second = there.put("f", "n", Some(first), &json!(2)).await.unwrap().unwrap();
    assert_eq!(here.put("f", "n", Some(first), &json!(0)).await.unwrap(), None);
    assert!(!here.remove("f", "n", first).await.unwrap());
    assert_eq!(here.get("f", "n").await.unwrap(), Some(Row::new(json!(2), second)));

    assert!(here.remove("f", "n", second).await.unwrap());
    assert!(!there.remove("f", "n", second).await.unwrap());
    assert_eq!(there.put("f", "n", Some(second), &json!(0)).await.unwrap(), None);
    assert_eq!(there.get("f", "n").await.unwrap(), None);
}

pub async fn a_revision_never_comes_again(subject: &Subject) {
    let mut past = HashSet::new();
    for _ in 0..4 {
        let backend = subject.connect().await;
        let first = create(&*backend, "f", "n", json!(1)).await;
        let second = backend.put("f", "n", Some(first), &json!(1)).await.unwrap().unwrap();
        for stale in &past {
            assert_eq!(backend.put("f", "n", Some(*stale), &json!(0)).await.unwrap(), None);
        }
        assert!(past.insert(first) && past.insert(second));
        assert!(backend.remove("f", "n", second).await.unwrap());
    }
}

pub async fn names_are_sorted_and_folders_are_apart(subject: &Subject) {
    let (here, there) = (subject.connect().await, subject.connect().await);
    assert!(here.names("a").await.unwrap().is_empty());
    for (folder, name) in [("a", "b/c"), ("a/b", "c"), ("a", "Z"), ("ab", "c"), ("a", "b")] {
        create(&*here, folder, name, json!(folder)).await;
    }
    let gone = create(&*here, "a", "gone", json!(0)).await;
    assert!(here.remove("a", "gone", gone).await.unwrap());
    assert_eq!(there.names("a").await.unwrap(), ["Z", "b", "b/c"]);
    assert_eq!(there.names("a/b").await.unwrap(), ["c"]);
    assert_eq!(value(&*there, "a/b", "c").await, Some(json!("a/b")));
}

pub async fn any_text_is_a_name(subject: &Subject) {
    let (here, there, mut names) = (subject.connect().await, subject.connect().await, odd_names());
    let folder = "🦀".repeat(MAX_NAME_BYTES / 4);
    for name in &names {
        create(&*here, &folder, name, json!(name)).await;
    }
    names.sort();
    assert_eq!(there.names(&folder).await.unwrap(), names);
    for name in &names {
        let row = there.get(&folder, name).await.unwrap().unwrap();
        assert_eq!(row.value, json!(name));
        assert!(there.remove(&folder, name, row.revision).await.unwrap());
    }
    assert!(here.names(&folder).await.unwrap().is_empty());
}

pub async fn any_text_is_a_folder(subject: &Subject) {
    let backend = subject.connect().await;
    for folder in odd_names() {
        create(&*backend, &folder, "n", json!(folder)).await;
    }
    for folder in odd_names() {
        assert_eq!(backend.names(&folder).await.unwrap(), ["n"], "{folder:?}");
        assert_eq!(value(&*backend, &folder, "n").await, Some(json!(folder)));
    }
}

pub async fn values_come_back_as_they_were(subject: &Subject) {
    let backend = subject.connect().await;
    let numbers = json!([u64::MAX, i64::MIN, 0.1 + 0.2, 1e-300]);
    let values = [json!(null), json!(""), json!({}), json!("\0\u{feff}\n"), numbers, nested(100)];
    for (name, sent) in values.into_iter().enumerate() {
        create(&*backend, "f", &name.to_string(), sent.clone()).await;
        assert_eq!(value(&*backend, "f", &name.to_string()).await, Some(sent));
    }
    // Too deep for a JSON parser: it may be refused, but not taken and then lost.
    for depth in [126, 127, 128, 300] {
        let name = format!("deep {depth}");
        let taken = backend.put("f", &name, None, &nested(depth)).await.is_ok();
        assert_eq!(value(&*backend, "f", &name).await, taken.then(|| nested(depth)));
    }
}

pub async fn large_values_are_replaced_whole(subject: &Subject) {
    let (here, there) = (subject.connect().await, subject.connect().await);
    let values = [json!(large_text(1)), json!(large_text(2)), json!("small"), json!(large_text(3))];
    let first = create(&*here, "f", "n", values[0].clone()).await;
    let write = async {
        let mut revision = first;
        for value in &values[1..] {
            revision = here.put("f", "n", Some(revision), value).await.unwrap().unwrap();
        }
        assert_eq!(here.put("f", "n", Some(first), &values[1]).await.unwrap(), None);
    };
    let read = async {
        let mut reached = 0;
        while reached < values.len() - 1 {
            let read = value(&*there, "f", "n").await.unwrap();
            let ahead = values[reached..].iter().position(|value| *value == read);
            reached += ahead.expect("a value that is torn or stale");
            tokio::task::yield_now().await;
        }
    };
    tokio::join!(write, read);
    assert!(value(&*there, "f", "n").await.as_ref() == values.last());
    assert_eq!(there.names("f").await.unwrap(), ["n"]);
}

pub async fn what_is_past_a_limit_is_refused_and_changes_nothing(subject: &Subject) {
    let backend = subject.connect().await;
    let revision = create(&*backend, "f", "n", json!(1)).await;
    for bad in ["", &"x".repeat(MAX_NAME_BYTES + 1)] {
        for (folder, name) in [(bad, "n"), ("f", bad)] {
            let error = backend.put(folder, name, None, &json!(0)).await.unwrap_err();
            assert!(error.to_string().contains("1,024"), "{error}");
            assert!(backend.get(folder, name).await.is_err());
            assert!(backend.remove(folder, name, revision).await.is_err());
        }
        assert!(backend.names(bad).await.is_err() && backend.watch(bad).await.is_err());
    }
    let huge = Value::String("x".repeat(MAX_VALUE_BYTES));
    let error = backend.put("f", "n", Some(revision), &huge).await.unwrap_err();
    assert!(error.to_string().contains("64 MiB"), "{error}");
    assert_eq!(backend.get("f", "n").await.unwrap(), Some(Row::new(json!(1), revision)));
    assert_eq!(backend.names("f").await.unwrap(), ["n"]);
}

pub async fn one_of_many_racers_wins(subject: &Subject) {
    let racers = join_all((0..6).map(|_| subject.connect())).await;
    for _ in 0..10 {
        let mut expected = None;
        for _ in ["create", "replace"] {
            let race = racers.iter().enumerate().map(async |(racer, backend)| {
                let won = backend.put("f", "n", expected, &json!(racer)).await.unwrap();
                won.map(|revision| Row::new(json!(racer), revision))
            });
            let winners: Vec<_> = join_all(race).await.into_iter().flatten().collect();
            assert_eq!(winners, [racers[0].get("f", "n").await.unwrap().unwrap()]);
            expected = Some(winners[0].revision);
        }
        let race = racers.iter().map(|backend| backend.remove("f", "n", expected.unwrap()));
        assert_eq!(join_all(race).await.into_iter().filter(|won| won == &Ok(true)).count(), 1);
    }
}

pub async fn no_increment_is_lost(subject: &Subject) {
    let writers = join_all((0..4).map(|_| subject.connect())).await;
    create(&*writers[0], "f", "n", json!(0)).await;
    let add = writers.iter().map(async |backend| {
        let mut written = 0;
        for _ in 0..25 {
            loop {
                let row = backend.get("f", "n").await.unwrap().expect("the row was missed");
                let seen = row.value.as_u64().unwrap();
                assert!(seen >= written, "a stale read");
                tokio::task::yield_now().await;
                let next = json!(seen + 1);
                if backend.put("f", "n", Some(row.revision), &next).await.unwrap().is_some() {
                    written = seen + 1;
                    break;
                }
            }
        }
    });
    join_all(add).await;
    assert_eq!(value(&*writers[0], "f", "n").await, Some(json!(100)));
}

pub async fn a_cancelled_write_is_whole_or_absent(subject: &Subject) {
    let backend = subject.connect().await;
    let whole = |step: u32| json!([step, step.to_string().repeat(10_000)]);
    create(&*backend, "f", "n", whole(0)).await;
    let read = async || {
        let row = backend.get("f", "n").await.unwrap().unwrap();
        assert!(row.value == whole(row.value[0].as_u64().unwrap() as u32));
        row.revision
    };
    for step in 1..48 {
        let put = cut_short(step, backend.put("f", "n", Some(read().await), &whole(step))).await;
        put.transpose().unwrap();
    }
    while backend.put("f", "n", Some(read().await), &whole(99)).await.unwrap().is_none() {}
    assert!(value(&*backend, "f", "n").await == Some(whole(99)));
}
