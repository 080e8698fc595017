//! One module for each group of subcommands.

mod agents;
mod budget;
mod cancel;
mod chat;
mod check;
mod doctor;
mod editors;
mod exec;
mod init;
mod job;
mod mcp;
mod memory;
mod profile;
mod run;
#[cfg(feature = "dashboard")]
mod serve;
mod spend;
mod task;
mod thread;
mod trace;
mod upkeep;
mod worker;

use folkmoot::Env;
use folkmoot::app::{AppError, Config, Launcher, TeamFile, TimeRange};
use serde_json::json;

use self::run::Source;
use crate::args::{Choice, Command, Conditions, Format};
use crate::exit::Exit;
use crate::output::Out;

pub(crate) async fn dispatch(command: Command, content_in_spans: bool) -> Result<Exit, AppError> {
    let is_error_json = match &command {
        Command::Task { format, .. }
        | Command::Doctor { format, .. }
        | Command::Cancel { format, .. }
        | Command::Budget { format, .. }
        | Command::Agents { format, .. } => format.json,
        Command::Worker(args) => args.flags.format.json,
        _ => false,
    };
    match apply(command, content_in_spans).await {
        Err(error) if is_error_json => {
            Out::with(|out| out.json(&json!({"error": error.to_string()}))).and(Err(error))
        }
        other => other,
    }
}

async fn apply(command: Command, content_in_spans: bool) -> Result<Exit, AppError> {
    let judge = async |source, conditions, flags| {
        run::execute(source, conditions, flags, content_in_spans).await
    };
    let execute = async |source, flags| judge(source, Conditions::default(), flags).await;
    let printed = match command {
        Command::Run { team, request, thread, conditions, flags } => {
            return judge(Source::Team { team, request, thread }, conditions, flags).await;
        }
        Command::Ask { request, system, profile, thread, flags } => {
            return execute(Source::Solo { request, system, profile, thread }, flags).await;
        }
        Command::Roundtable { topic, agents, rounds, flags } => {
            return execute(Source::Roundtable { topic: topic.words, agents, rounds }, flags).await;
        }
        Command::Factory { plan, flags } => return execute(Source::Factory { plan }, flags).await,
        Command::Replay { run, team, conditions, flags } => {
            return judge(Source::Replay { run, team }, conditions, flags).await;
        }
        Command::Resume { run, response, reason, caps, team, conditions, flags } => {
            let response = response.with(reason);
            return judge(Source::Resume { run, team, response, caps }, conditions, flags).await;
        }
        Command::Fork { run, at, team, conditions, flags } => {
            return judge(Source::Fork { run, team, at }, conditions, flags).await;
        }
        Command::Exec(args) => return exec::start(args).await,
        Command::Batch(args) => return job::batch(args, content_in_spans).await,
        Command::Eval(args) => return job::eval(args, content_in_spans).await,
        Command::Tune(args) => return job::tune(args, content_in_spans).await,
        Command::Chat(args) => return chat::talk(args, content_in_spans).await,
        Command::Thread { command, format } => {
            thread::apply(&config()?.threads(), command, format).await
        }
        Command::Prompts { pattern } => {
            Out::with(|out| out.line(&TeamFile::default_prompts(pattern)))
        }
        Command::Mcp { teams, choice, yes, .. } => {
            return mcp::serve(&teams, &choice, yes, content_in_spans).await;
        }
        Command::Task { command, format } => return task::apply(&config()?, command, format).await,
        Command::Worker(args) => return worker::work(args, content_in_spans).await,
        Command::Agents { command, format } => {
            return agents::apply(&config()?, command, format).await;
        }
        Command::Cancel { run, drain, format } => {
            cancel::cancel(&config()?, &run.run, drain, format).await
        }
        Command::Budget { command, format } => budget::apply(&config()?, command, format).await,
        #[cfg(feature = "dashboard")]
        Command::Serve(args) => serve::serve(config()?, args).await,
        Command::Completions { shell } => editors::completions(shell),
        Command::Schema { kind } => editors::schema(kind),
        Command::Memory { command, format } => memory::apply(&config()?, command, format).await,
        Command::Init { pattern, output } => init::write(pattern, output.as_deref()),
        Command::Check { file, choice, format } => check::print(&file, &choice, format).await,
        Command::Doctor { live: Some(model), max_cost, format } => {
            return doctor::try_live(model.as_deref(), max_cost, format).await;
        }
        Command::Doctor { format, .. } => doctor::print(&config()?, format),
        Command::Trace { command, format } => trace::apply(&config()?, command, format).await,
        Command::Spend { by, since, until, format } => spend::print(
            &config()?,
            by,
            TimeRange::parse(since.as_deref(), until.as_deref())?,
            format,
        ),
        Command::Clean { dry_run, format } => upkeep::clean(&config()?, dry_run, format).await,
        Command::Profile { command, format } => profile::apply(&config()?, command, format),
    };
    printed.map(|()| Exit::Completed)
}

fn config() -> Result<Config, AppError> {
    Ok(std::env::current_exe()
        .into_iter()
        .fold(Config::load(Env::from_process())?, Config::sandbox_helper))
}

fn launcher(config: &Config, choice: &Choice) -> Launcher {
    let model = if choice.mock { Some("mock/mock") } else { choice.model.as_deref() };
    let launcher =
        model.into_iter().fold(choice.attribution.apply(config.launcher()), Launcher::model);
    let launcher = choice.reasoning.into_iter().fold(launcher, Launcher::reasoning);
    let launcher =
        choice.vars.iter().fold(launcher, |launcher, (name, value)| launcher.var(name, value));
    let launcher = choice.max_tokens.into_iter().fold(launcher, Launcher::max_tokens);
    choice.max_cost.into_iter().fold(launcher, Launcher::max_cost)
}

fn removed(name: &str, format: Format) -> Result<(), AppError> {
    Out::with(|out| match format.json {
        true => out.json(&json!({"removed": name})),
        false => out.line(&format!("Removed {name}.")),
    })
}
