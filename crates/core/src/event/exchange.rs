//! What another program was answered.

use std::collections::BTreeMap;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::BudgetExhausted;

/// See [`Event::Exchanged`](super::Event::Exchanged).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exchanged {
    /// The request's method and path.
    pub route: String,
    /// A digest of the request, by which a replay finds the reply.
    pub digest: String,
    /// The reply's HTTP status.
    pub status: u16,
    /// The reply's headers that clients act on.
    pub headers: BTreeMap<String, String>,
    /// The reply's body.
    pub body: String,
    /// Whether either side hung up before the body's end.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_cut_off: bool,
    /// The cap that refused the request, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_by: Option<BudgetExhausted>,
}
