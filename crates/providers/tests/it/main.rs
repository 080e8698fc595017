//! The providers, through their public API.

#[cfg(feature = "http")]
mod http;
