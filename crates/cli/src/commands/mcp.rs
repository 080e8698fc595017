//! `folkmoot mcp`.

use std::path::PathBuf;

use folkmoot::app::{AppError, TeamFile};
use folkmoot::approval::ApproveAll;

use crate::args::Choice;
use crate::exit::Exit;

pub(super) async fn serve(
    teams: &[PathBuf],
    choice: &Choice,
    yes: bool,
    content_in_spans: bool,
) -> Result<Exit, AppError> {
    let teams = teams.iter().map(TeamFile::load).collect::<Result<_, _>>()?;
    let launcher = super::launcher(&super::config()?, choice).content_in_spans(content_in_spans);
    let launcher = if yes { launcher.approver(ApproveAll) } else { launcher };
    tokio::select! {
        served = launcher.serve_mcp(teams) => served.map(|()| Exit::Completed),
        () = crate::signals::interruption() => Ok(Exit::Cancelled),
    }
}
