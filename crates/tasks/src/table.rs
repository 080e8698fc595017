//! Rows that are not the hub's own business, such as threads.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Hub;
use crate::error::Result;

/// A folder of the hub whose rows are versioned, and whose calls wait out an outage. Every method is
/// safe to cancel.
#[derive(Debug, Clone)]
pub struct Table {
    hub: Hub,
    folder: String,
}

impl Hub {
    /// The table called `name`.
    #[doc(hidden)]
    pub fn table(&self, name: &str) -> Table {
        Table { hub: self.clone(), folder: format!("tables/{name}") }
    }
}

impl Table {
    /// The row called `name`.
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.hub.rows.get(&self.folder, name).await
    }

    /// Sets or changes a row. `change` may be run again, also on its own work.
    pub async fn update<T, R>(
        &self,
        name: &str,
        mut change: impl FnMut(&mut Option<T>) -> R,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned + Clone + PartialEq,
    {
        self.hub.rows.update(&self.folder, name, |row| Ok(change(row))).await
    }

    /// The names of its rows, in order.
    pub async fn names(&self) -> Result<Vec<String>> {
        self.hub.rows.names(&self.folder).await
    }

    /// Removes a row, if there is one.
    pub async fn remove(&self, name: &str) -> Result<()> {
        self.hub.rows.remove(&self.folder, name).await
    }

    /// Removes every row.
    pub async fn clear(&self) -> Result<()> {
        self.hub.rows.clear(&self.folder).await
    }
}
