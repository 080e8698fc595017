//! What folkmoot's own tests share.

mod outside;

pub use outside::{require_env, require_shared};
