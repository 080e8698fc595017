//! The `folkmoot` command: arguments and printing around [`folkmoot::app`].

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod args;
mod commands;
mod exit;
mod output;
mod progress;

use std::process::ExitCode;

use clap::Parser;
use folkmoot::app::AppError;

use crate::exit::Exit;

fn main() -> ExitCode {
    let args = args::Args::parse();
    let result = tokio::runtime::Runtime::new()
        .map_err(|error| AppError::System(format!("cannot start: {error}")))
        .and_then(|runtime| {
            let result = runtime.block_on(commands::dispatch(args.command));
            // A cancelled download or a read of stdin must not keep the process alive.
            runtime.shutdown_background();
            result
        });
    let exit = result.unwrap_or_else(|error| {
        output::error(&error.to_string());
        Exit::from(&error)
    });
    ExitCode::from(exit as u8)
}
