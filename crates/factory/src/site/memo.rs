//! Doing an operation once, however often a resume comes by it.
//!
//! A resume takes back all that was recorded after the run's first stop, but the files stay as
//! they are, and tools that ran are not run again. A second checkout would wipe out their work.
//! So each result is also kept beside the worktrees, and handed back from there.

use folkmoot_core::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::fs;

use super::Site;
use crate::{disk_failure, make_folder};

impl Site<'_> {
    /// The effect `factory.NAME`. If the process dies during `work`, it runs again.
    pub(super) async fn once<T>(
        &self,
        name: &str,
        input: Value,
        work: impl Future<Output = Result<T>> + Send,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned + Send,
    {
        let folder = self.home.join("done");
        let memo = folder.join(format!("{name}-{}.v1.json", digest(&input.to_string())));
        let unless_done = async {
            if let Ok(bytes) = fs::read(&memo).await
                && let Ok(result) = serde_json::from_slice(&bytes)
            {
                return Ok(result);
            }
            make_folder(&folder).await?;
            let result = work.await?;
            let bytes = serde_json::to_vec(&result).map_err(std::io::Error::from);
            let draft = memo.with_extension("draft");
            let keep = async {
                fs::write(&draft, bytes?).await?;
                fs::rename(&draft, &memo).await
            };
            keep.await.map_err(disk_failure(&memo))?;
            Ok(result)
        };
        self.pool.effect(&format!("factory.{name}"), input, Box::pin(unless_done)).await
    }
}

pub(super) fn digest(text: &str) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(text.as_bytes()))
}
