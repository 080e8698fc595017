//! The web page of folkmoot: build a team, watch it work, and see where the money went.
//!
//! The page is compiled into this crate, and loads nothing from anywhere else. It learns of runs
//! from their trace files alone, so it shows those of any process and cannot slow one down.
//!
//! ```no_run
//! use folkmoot::Env;
//! use folkmoot::app::{AppError, Config};
//! use folkmoot_dashboard::Dashboard;
//!
//! # async fn example() -> Result<(), AppError> {
//! let config = Config::load(Env::from_process())?;
//! let server = Dashboard::new(config).bind(([127, 0, 0, 1], 0).into()).await?;
//! println!("{}", server.url());
//! server.serve(std::future::pending()).await
//! # }
//! ```

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod a2a;
mod api;
mod assets;
mod caller;
mod comparison;
mod export;
mod guard;
mod markdown;
mod openai;
mod problem;
mod run_view;
mod server;
mod submission;
mod teams;
mod view_cache;

pub use export::export_html;
pub use server::{Dashboard, Server};

fn sha256(bytes: &[u8]) -> ring::digest::Digest {
    ring::digest::digest(&ring::digest::SHA256, bytes)
}
