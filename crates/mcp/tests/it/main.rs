//! Both ends of the protocol, against other programs and against raw JSON-RPC.

#![cfg(unix)]

#[cfg(feature = "client")]
mod misbehaving;
#[cfg(feature = "client")]
mod sdk;
#[cfg(feature = "server")]
mod serving;
#[cfg(feature = "client")]
mod support;
