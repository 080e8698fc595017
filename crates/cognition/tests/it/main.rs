//! Knowledge and memory, through their public API.

#[cfg(feature = "knowledge")]
mod knowledge;
#[cfg(feature = "memory")]
mod memory;
