//! `folkmoot worker`.

use folkmoot::app::{AppError, Launcher, Retirement, WorkerEvent};
use folkmoot::approval::ApproveAll;
use serde_json::json;

use crate::args::WorkerArgs;
use crate::exit::Exit;
use crate::output::{self, Out, one_line, tell};
use crate::signals::interruption;

pub(super) async fn work(args: WorkerArgs, content_in_spans: bool) -> Result<Exit, AppError> {
    let (config, flags) = (super::config()?, &args.flags);
    if !flags.choice.vars.is_empty() {
        output::warning("a worker ignores `--var`, since only team files have variables");
    }
    let launcher = super::launcher(&config, &flags.choice).content_in_spans(content_in_spans);
    let launcher = flags.yes.then_some(ApproveAll).into_iter().fold(launcher, Launcher::approver);
    let launcher = flags.trace.iter().fold(launcher, Launcher::trace);
    let mut worker =
        launcher.worker(&args.profile).await?.once(args.once).concurrency(args.concurrency.into());
    let hub = config.hub().await?;
    let stop = interruption();
    if !flags.quiet {
        let location = hub.backend().location();
        tell(&one_line(
            &format!("{} ({}) takes tasks from {location}", args.profile, worker.model()),
            500,
        ));
        worker = worker.on_event(report);
    }

    let (summary, retirement) = worker.run(stop).await?;
    let counts = [
        ("completed", summary.completed),
        ("failed", summary.failed),
        ("asked", summary.asked),
        ("released", summary.released),
        ("lost", summary.lost),
    ];
    if flags.format.json {
        let fields = counts.map(|(name, count)| (name.to_owned(), json!(count)));
        Out::with(|out| out.json(&serde_json::Map::from_iter(fields)))?;
    } else if !flags.quiet {
        let shown = counts.iter().filter(|(name, count)| *count > 0 || *name == "completed");
        tell(&shown.map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", "));
    }
    match retirement {
        Some(Retirement::Budget(refusal)) => {
            output::error(&format!("this worker stops, since {refusal}"));
            Ok(Exit::BudgetExhausted)
        }
        Some(Retirement::System(error)) => Err(error),
        _ => Ok(Exit::Completed),
    }
}

fn report(event: WorkerEvent<'_>) {
    let line = match event {
        WorkerEvent::Took(task) => {
            format!("{} from {}: {}", task.id(), task.sender(), one_line(task.description(), 80))
        }
        WorkerEvent::Left(task, account) => format!("{} {account}", task.id()),
        _ => return,
    };
    tell(&one_line(&line, 600));
}
