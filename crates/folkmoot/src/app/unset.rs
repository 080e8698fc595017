//! Leaving out of a stored table what its user did not set, so that a release which does not know
//! a key can still read a table that does not use it.

use serde::Serialize;
use serde_json::json;

pub(super) fn is_unset<T: Default + Serialize>(value: &T) -> bool {
    json!(value) == json!(T::default())
}
