//! Ready-made tools for folkmoot agents.
//!
//! | type | tools | feature |
//! |---|---|---|
//! | `FileTools` | `read_file`, `list_files`, `search_files`, `write_file`, `edit_file` | `files` |
//! | `FetchUrl` | `fetch_url` | `fetch` |
//! | [`Shell`] | `shell` | |
//! | [`CommandTool`] | a program of your own | |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arguments;
mod builtin;
mod command;
#[cfg(feature = "fetch")]
mod fetch;
#[cfg(feature = "files")]
mod files;
mod shell;

pub use command::CommandTool;
#[cfg(feature = "fetch")]
pub use fetch::FetchUrl;
#[cfg(feature = "files")]
pub use files::FileTools;
pub use folkmoot_process::Sandbox;
pub use shell::Shell;
