//! How a shipment is stored in the hub: one row going out, and one coming back.

use base64::prelude::{BASE64_STANDARD, Engine};
use folkmoot_core::Result;
use folkmoot_tasks::Hub;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure;

const VERSION: u32 = 1;
const INPUTS: &str = "shipments";
const RESULTS: &str = "shipment-receipts";

/// The files that one attempt starts from.
#[derive(Serialize, Deserialize)]
pub(crate) struct InputFiles {
    version: u32,
    pub(super) attempt: u32,
    /// The one commit in the bundle.
    pub(super) snapshot: String,
    /// The subfolder to work in.
    pub(super) prefix: String,
    bundle: String,
}

impl InputFiles {
    pub(crate) fn new(attempt: u32, snapshot: String, prefix: &str, bundle: &[u8]) -> Self {
        let (prefix, bundle) = (prefix.to_owned(), BASE64_STANDARD.encode(bundle));
        Self { version: VERSION, attempt, snapshot, prefix, bundle }
    }

    pub(crate) async fn dispatch(&self, hub: &Hub, name: &str) -> Result<()> {
        overwrite(hub, INPUTS, name, &json!(self)).await.map(drop)
    }

    pub(super) async fn fetch(hub: &Hub, name: &str) -> Result<Self> {
        read(hub, INPUTS, name).await?.ok_or_else(|| {
            failure(
                "the task's files are not in the hub; its factory has ended, or uses another hub",
            )
        })
    }

    pub(super) fn bundle(&self) -> Result<Vec<u8>> {
        decode(&self.bundle)
    }
}

/// Which scratch folder has the files, and in the end its patch.
#[derive(Serialize, Deserialize)]
pub(super) struct ResultRow {
    version: u32,
    pub(super) attempt: u32,
    pub(super) token: String,
    patch: Option<String>,
}

impl ResultRow {
    pub(super) fn new(attempt: u32) -> Self {
        let token = format!("{:032x}", fastrand::u128(..));
        Self { version: VERSION, attempt, token, patch: None }
    }

    pub(super) async fn fetch(hub: &Hub, name: &str) -> Result<Option<Self>> {
        read(hub, RESULTS, name).await
    }

    /// Takes the shipment from whoever had it, and gives the revision to deliver at.
    pub(super) async fn take_over(&self, hub: &Hub, name: &str) -> Result<u64> {
        overwrite(hub, RESULTS, name, &json!(self)).await
    }

    pub(super) async fn deliver(
        &self,
        hub: &Hub,
        name: &str,
        revision: u64,
        patch: &[u8],
    ) -> Result<u64> {
        let patch = Some(BASE64_STANDARD.encode(patch));
        let row = json!(Self { patch, token: self.token.clone(), ..*self });
        let written = hub.backend().put(RESULTS, name, Some(revision), &row).await?;
        written.ok_or_else(|| failure("another worker has taken over the task's files"))
    }
}

/// The patch that came back from `attempt`, if one did.
pub(crate) async fn patch(hub: &Hub, name: &str, attempt: u32) -> Result<Option<Vec<u8>>> {
    let result_row =
        ResultRow::fetch(hub, name).await?.filter(|result_row| result_row.attempt == attempt);
    result_row.and_then(|result_row| result_row.patch).as_deref().map(decode).transpose()
}

/// Removes both rows.
pub(crate) async fn withdraw(hub: &Hub, name: &str) -> Result<()> {
    for folder in [INPUTS, RESULTS] {
        while let Some(row) = hub.backend().get(folder, name).await? {
            hub.backend().remove(folder, name, row.revision).await?;
        }
    }
    Ok(())
}

async fn overwrite(hub: &Hub, folder: &str, name: &str, value: &Value) -> Result<u64> {
    loop {
        let revision = hub.backend().get(folder, name).await?.map(|row| row.revision);
        if let Some(revision) = hub.backend().put(folder, name, revision, value).await? {
            return Ok(revision);
        }
    }
}

async fn read<T: DeserializeOwned>(hub: &Hub, folder: &str, name: &str) -> Result<Option<T>> {
    let Some(row) = hub.backend().get(folder, name).await? else { return Ok(None) };
    if row.value["version"] != VERSION {
        return Err(failure(
            "the task's files come from another version of folkmoot; run the same on every machine",
        ));
    }
    serde_json::from_value(row.value).map(Some).map_err(damaged)
}

fn decode(text: &str) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(text).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> folkmoot_core::Error {
    failure(format!("the task's files are damaged ({cause}); start the factory's run anew"))
}
