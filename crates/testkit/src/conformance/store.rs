//! The store on a back end.

use folkmoot_channel::BackendStore;
use folkmoot_core::Store;
use futures::future::join_all;
use serde_json::json;

use super::Subject;

async fn open(subject: &Subject, scope: &str) -> BackendStore {
    BackendStore::new(subject.connect().await, scope)
}

pub async fn the_store_tells_null_from_absent(subject: &Subject) {
    tells_null_from_absent(&open(subject, "s").await).await;
}

pub async fn tells_null_from_absent(store: &dyn Store) {
    assert!(!store.compare_and_swap("k", Some(&json!(null)), json!(1)).await.unwrap());
    assert!(store.compare_and_swap("k", None, json!(null)).await.unwrap());
    assert!(!store.compare_and_swap("k", None, json!(2)).await.unwrap());
    store.set("a", json!([1])).await.unwrap();
    assert_eq!(store.keys().await.unwrap(), ["a", "k"]);
    assert!(store.delete("k").await.unwrap() && !store.delete("k").await.unwrap());
    assert_eq!(store.get("k").await.unwrap(), None);
}

pub async fn stores_are_shared_by_scope(subject: &Subject) {
    let (ours, other) = (open(subject, "s").await, open(subject, "S").await);
    ours.set("k", json!(1)).await.unwrap();
    ours.set("k", json!(2)).await.unwrap();
    assert_eq!(open(subject, "s").await.get("k").await.unwrap(), Some(json!(2)));
    assert!(other.keys().await.unwrap().is_empty() && !other.delete("k").await.unwrap());
    assert_eq!(ours.is_durable(), subject.connect().await.is_durable());
}

pub async fn compare_and_swap_loses_no_increment(subject: &Subject) {
    let stores = join_all((0..4).map(|_| open(subject, "s"))).await;
    loses_no_increment(&stores).await;
}

pub async fn loses_no_increment(stores: &[impl Store]) {
    let add = stores.iter().map(async |store| {
        let mut added = 0;
        while added < 10 {
            let seen = store.get("n").await.unwrap();
            let next = json!(seen.as_ref().map_or(0, |n| n.as_u64().unwrap()) + 1);
            tokio::task::yield_now().await;
            added += u32::from(store.compare_and_swap("n", seen.as_ref(), next).await.unwrap());
        }
    });
    join_all(add).await;
    assert_eq!(stores[0].get("n").await.unwrap(), Some(json!(stores.len() * 10)));
}
