//! `folkmoot exec`.

use console::style;
use folkmoot::Status;
use folkmoot::app::{AppError, Exec, Launcher, OpenExec};

use crate::args::ExecArgs;
use crate::exit::Exit;
use crate::output::{self, one_line, tell};
use crate::signals;

pub(super) async fn start(args: ExecArgs) -> Result<Exit, AppError> {
    let config = super::config()?;
    let launcher = args.max_tokens.into_iter().fold(config.launcher(), Launcher::max_tokens);
    let launcher = args.max_cost.into_iter().fold(launcher, Launcher::max_cost);
    let launcher = args.max_calls.into_iter().fold(launcher, Launcher::max_calls);
    let launcher = args.attribution.apply(launcher);
    let launcher = args.trace.into_iter().fold(launcher, Launcher::trace);
    let paths = [args.sandbox_read, args.sandbox_write];
    let exec = Exec::new(args.command).pass_env(args.pass_env);
    let exec = exec.sandbox(args.sandbox.unwrap_or_default(), paths, args.sandbox_network);
    let opened = match args.replay {
        Some(run) => launcher.replay_exec(exec, &config.traces().find(&run)?).await?,
        None => launcher.exec(exec).await?,
    };
    Ok(complete(opened, args.quiet).await)
}

/// Stdout is the program's alone, so all that is said here goes to stderr.
pub(super) async fn complete(opened: OpenExec, is_quiet: bool) -> Exit {
    let say = |text: String| {
        if !is_quiet {
            tell(&style(text).for_stderr().dim().to_string());
        }
    };
    let (run, is_confined) =
        (opened.run().map(|(id, budget)| (id.to_owned(), budget)), opened.is_confined);
    if let Some((id, budget)) = &run {
        let how = if opened.has_default_cap {
            " (the default; --max-cost or --max-tokens replaces it)"
        } else {
            ""
        };
        say(format!("folkmoot: run {id}, budget: {budget}{how}"));
    }
    if !opened.withheld.is_empty() {
        let names = one_line(&opened.withheld.join(", "), 400);
        say(format!("folkmoot: the program does not get {names}; --pass-env NAME passes one on."));
    }
    let report = opened.complete(signals::to_pass_on()).await;

    report.error.iter().for_each(|error| output::error(error));
    if is_confined && report.error.is_none() && report.code != Some(0) {
        say("folkmoot: if the sandbox stood in its way, allow more with --sandbox-read PATH, --sandbox-write PATH or --sandbox-network.".to_owned());
    }
    if report.unused_replies > 0 && report.error.is_none() {
        output::warning(&format!(
            "the program did not ask for {} of the recorded replies",
            report.unused_replies
        ));
    }
    if let Some(cap) = report.cut_by.filter(|_| report.error.is_none()) {
        output::warning(&format!("the last reply was cut short by {}", cap.limit_and_advice()));
    }
    match &run {
        None => say("folkmoot: replayed, at no cost".to_owned()),
        Some((id, _)) => {
            say(format!("folkmoot: {}: {}; run {id}", report.status, report.spend));
            if report.status == Status::BudgetExhausted {
                say(format!(
                    "To start the program again with the replies so far: folkmoot resume {id}, with a higher cap"
                ));
            } else if report.spend.calls == 0 && report.code == Some(0) {
                say("folkmoot: no request was charged. A program with an address or a login of its own goes past the meter, and is not capped.".to_owned());
            }
        }
    }
    match (report.code, &report.error) {
        (Some(code), None) => Exit::Program(code),
        _ => report.status.into(),
    }
}
