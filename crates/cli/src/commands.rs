//! One module for each group of subcommands.

mod check;
mod doctor;
mod init;
mod mcp;
mod memory;
mod profile;
mod run;
mod trace;

use folkmoot::Env;
use folkmoot::app::{AppError, Config, Launcher};

use self::run::Source;
use crate::args::{Choice, Command};
use crate::exit::Exit;

pub(crate) async fn dispatch(command: Command, content_in_spans: bool) -> Result<Exit, AppError> {
    let execute = async |source, flags| run::execute(source, flags, content_in_spans).await;
    let printed = match command {
        Command::Run { team, request, flags } => {
            return execute(Source::Team { team, request }, flags).await;
        }
        Command::Ask { request, system, profile, flags } => {
            return execute(Source::Solo { request, system, profile }, flags).await;
        }
        Command::Replay { run, team, flags } => {
            return execute(Source::Replay { run, team }, flags).await;
        }
        Command::Resume { run, response, team, flags } => {
            return execute(Source::Resume { run, team, response }, flags).await;
        }
        Command::Fork { run, at, team, flags } => {
            return execute(Source::Fork { run, team, at }, flags).await;
        }
        Command::Mcp { teams, choice, yes, .. } => {
            return mcp::serve(&teams, &choice, yes, content_in_spans).await;
        }
        Command::Memory { command, format } => memory::apply(&config()?, command, format).await,
        Command::Init { pattern, output } => init::write(pattern, &output),
        Command::Check { team, choice, format } => check::print(&team, &choice, format).await,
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
