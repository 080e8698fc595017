//! The Model Context Protocol for folkmoot, in both directions, on the official `rmcp`.
//!
//! | feature | what it gives | start at |
//! |---|---|---|
//! | `client` | the tools of a stdio or streamable HTTP server, for agents to call | `McpServer` |
//! | `server` | teams as tools, for any MCP host to call | `Teams`, `serve_stdio` |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "server")]
mod server;

#[cfg(feature = "client")]
pub use client::{McpClient, McpServer};
#[cfg(feature = "server")]
pub use server::{Call, Finished, Offer, Progress, Teams, serve, serve_stdio};

/// How folkmoot introduces itself.
#[cfg(any(feature = "client", feature = "server"))]
fn implementation() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("folkmoot", env!("CARGO_PKG_VERSION"))
}
