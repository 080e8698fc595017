//! Why a program did not run to its end.

use std::io;
use std::path::PathBuf;

/// A failure to start a program or to read it. An exit status other than zero is not one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No folder on `PATH` has a program of this name.
    #[error("`{}` was not found on PATH; install it, or give its path", .0.display())]
    NotOnPath(PathBuf),
    /// There is no file at the program's path.
    #[error("the program `{}` does not exist; check its path", .0.display())]
    NoSuchFile(PathBuf),
    /// The file cannot be run.
    #[error(
        "`{}` is not executable; run `chmod +x` on it, or put its interpreter first in the command",
        .0.display()
    )]
    NotExecutable(PathBuf),
    /// The file is there, and what it needs in order to run is not.
    #[error(
        "the interpreter of `{}` was not found; check its `#!` line, which must not end in CRLF",
        .0.display()
    )]
    NoInterpreter(PathBuf),
    /// The working folder is not there.
    #[error("the working folder `{}` does not exist; create it, or name another", .0.display())]
    NoSuchFolder(PathBuf),
    /// The system refused to start the program.
    #[error("`{}` could not be started: {cause}", .program.display())]
    #[non_exhaustive]
    Start {
        /// The program.
        program: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The program went past its [output limit](crate::Command::output_limit) and was ended.
    #[error("the program was stopped after writing more than {limit} bytes; make it write less")]
    #[non_exhaustive]
    TooMuchOutput {
        /// The limit, in bytes.
        limit: usize,
    },
    /// Reading from the program, or waiting for it, failed.
    #[error("the program's output could not be read: {0}")]
    Io(io::Error),
    /// The program was to be confined, and this system cannot do that.
    #[error("the sandbox is not available: {0}")]
    NoSandbox(String),
}
