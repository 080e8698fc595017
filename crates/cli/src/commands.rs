//! One module for each group of subcommands.

mod check;
mod doctor;
mod init;
mod profile;
mod run;
mod trace;

use std::path::PathBuf;

use folkmoot::Env;
use folkmoot::app::{AppError, Config, Launcher, TeamFile};

use crate::args::{Choice, Command};
use crate::exit::Exit;

pub(crate) async fn dispatch(command: Command) -> Result<Exit, AppError> {
    let load = |path: Option<PathBuf>| path.map(TeamFile::load).transpose();
    let printed = match command {
        Command::Run { team, request, flags } => {
            let open = async |_: &Config, launcher: Launcher| {
                launcher.start(TeamFile::load(team)?, run::request(request)?)
            };
            return run::execute(flags, open).await;
        }
        Command::Ask { request, system, profile, flags } => {
            let open = async |_: &Config, launcher: Launcher| {
                launcher.start(TeamFile::solo(system, profile), run::request(request)?)
            };
            return run::execute(flags, open).await;
        }
        Command::Replay { run, team, flags } => {
            let open = async |config: &Config, launcher: Launcher| {
                launcher.replay(&config.traces().find(&run.run)?, load(team)?)
            };
            return run::execute(flags, open).await;
        }
        Command::Resume { run, team, flags } => {
            let open = async |config: &Config, launcher: Launcher| {
                launcher.resume(&config.traces().find(&run.run)?, load(team)?)
            };
            return run::execute(flags, open).await;
        }
        Command::Fork { run, at, team, flags } => {
            let open = async |config: &Config, launcher: Launcher| {
                launcher.fork(&config.traces().find(&run.run)?, at, load(team)?)
            };
            return run::execute(flags, open).await;
        }
        Command::Init { pattern, output } => init::write(pattern, &output),
        Command::Check { team, choice, format } => check::print(&team, &choice, format),
        Command::Doctor(format) => doctor::print(&config()?, format),
        Command::Trace { command, format } => trace::print(&config()?.traces(), command, format),
        Command::Profile { command, format } => profile::apply(&config()?, command, format),
    };
    printed.map(|()| Exit::Completed)
}

fn config() -> Result<Config, AppError> {
    Config::load(Env::from_process())
}

fn launcher(config: &Config, choice: &Choice) -> Launcher {
    let model = if choice.mock { Some("mock/mock") } else { choice.model.as_deref() };
    let launcher = model.into_iter().fold(config.launcher(), Launcher::model);
    let launcher = choice.max_tokens.into_iter().fold(launcher, Launcher::max_tokens);
    choice.max_cost.into_iter().fold(launcher, Launcher::max_cost)
}
