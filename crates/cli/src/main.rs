//! The `folkmoot` command: arguments and printing around [`folkmoot::app`].

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod approver;
mod args;
mod commands;
mod dotenv;
mod exit;
mod output;
mod progress;
mod signals;
mod telemetry;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use folkmoot::app::{AppError, Tunnel};
use tokio::runtime::Builder;

use crate::exit::Exit;

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_some_and(|first| first == Tunnel::HELPER_ARGUMENT) {
        let Err(error) = Tunnel::enter(arguments);
        output::error(&format!("the program cannot start in the sandbox: {error}"));
        return ExitCode::FAILURE;
    }
    let args = args::Args::parse();
    let result = telemetry::around(|content_in_spans| {
        // One run mostly waits, and threads that wake each other for every streamed word cost more
        // than they give.
        let mut builder = match args.command.serves_many_runs() {
            true => Builder::new_multi_thread(),
            false => Builder::new_current_thread(),
        };
        let runtime = builder
            .enable_all()
            .build()
            .map_err(|error| AppError::System(format!("cannot start: {error}")))?;
        let result = runtime.block_on(commands::dispatch(args.command, content_in_spans));
        // Long enough to drop the tasks, which ends their child processes. A cancelled download or
        // a read of stdin must not keep the process alive.
        runtime.shutdown_timeout(Duration::from_millis(200));
        result
    });
    let exit = result.unwrap_or_else(|error| {
        output::error(&error.to_string());
        Exit::from(&error)
    });
    ExitCode::from(exit.code())
}
