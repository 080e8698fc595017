//! `folkmoot completions` and `folkmoot schema`: what shells and editors complete from.

use clap::CommandFactory;
use clap_complete::Shell;
use folkmoot::app::{AppError, PlanFile, TeamFile};

use crate::args::{Args, FileKind};
use crate::output::Out;

pub(super) fn completions(shell: Shell) -> Result<(), AppError> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "folkmoot", &mut script);
    Out::with(|out| out.line(&String::from_utf8_lossy(&script)))
}

pub(super) fn schema(kind: FileKind) -> Result<(), AppError> {
    let schema = match kind {
        FileKind::Team => TeamFile::json_schema(),
        FileKind::Plan => PlanFile::json_schema(),
    };
    Out::with(|out| out.line(&format!("{schema:#}")))
}
