//! What `run`, `ask`, `replay`, `resume` and `fork` share.

use std::path::PathBuf;
use std::sync::Arc;

use console::style;
use folkmoot::Status;
use folkmoot::app::{self, AppError, Config, Launcher, Plan, Run, RunReport, TeamFile};
use folkmoot::approval::Response;

use crate::approver::Terminal;
use crate::args::{RequestArgs, ResponseArgs, RunFlags, RunName};
use crate::exit::Exit;
use crate::output::{self, Out, one_line, tell};
use crate::progress::Progress;

/// Where a run comes from.
pub(super) enum Source {
    Team { team: PathBuf, request: RequestArgs },
    Solo { request: RequestArgs, system: Option<String>, profile: Option<String> },
    Replay { run: RunName, team: Option<PathBuf> },
    Resume { run: RunName, team: Option<PathBuf>, response: ResponseArgs },
    Fork { run: RunName, team: Option<PathBuf>, at: u32 },
}

impl Source {
    async fn open(self, config: &Config, launcher: Launcher) -> Result<Run, AppError> {
        let load = |path: Option<PathBuf>| path.map(TeamFile::load).transpose();
        let find = |run: RunName| config.traces().find(&run.run);
        match self {
            Self::Team { team, request } => {
                launcher.start(TeamFile::load(team)?, read(request)?).await
            }
            Self::Solo { request, system, profile } => {
                launcher.start(TeamFile::solo(system, profile), read(request)?).await
            }
            Self::Replay { run, team } => launcher.replay(&find(run)?, load(team)?).await,
            Self::Fork { run, team, at } => launcher.fork(&find(run)?, at, load(team)?).await,
            Self::Resume { run, team, response } => {
                let approve = response.approve.then_some(Response::Approve);
                let deny = response.deny.then(|| Response::Deny(String::new()));
                let response = approve.or(deny).or(response.answer.map(Response::Text));
                response
                    .into_iter()
                    .fold(launcher, Launcher::respond)
                    .resume(&find(run)?, load(team)?)
                    .await
            }
        }
    }
}

fn read(args: RequestArgs) -> Result<String, AppError> {
    let mut request = match args.request.as_str() {
        "-" => app::read_request(std::io::stdin(), "the request on stdin")?.trim_end().to_owned(),
        _ => args.request,
    };
    args.files.iter().try_for_each(|path| app::attach(&mut request, path))?;
    Ok(request)
}

pub(super) async fn execute(
    source: Source,
    flags: RunFlags,
    content_in_spans: bool,
) -> Result<Exit, AppError> {
    let progress = Arc::new(Progress::new(flags.quiet));
    let opened = async {
        let config = progress.watch_downloads(super::config()?);
        let launcher = super::launcher(&config, &flags.choice)
            .observer(progress.clone())
            .approver(Arc::new(Terminal::new(flags.yes, progress.clone())))
            .content_in_spans(content_in_spans);
        source.open(&config, flags.trace.iter().fold(launcher, Launcher::trace)).await
    };
    let run = match opened.await {
        Ok(run) => run,
        Err(error) if flags.format.json => {
            return Out::with(|out| out.json(&RunReport::from(&error))).and(Err(error));
        }
        Err(error) => return Err(error),
    };

    let stop = interruption();
    if !flags.quiet {
        announce(run.plan());
    }
    progress.start(run.plan());
    let report = run.complete_or(stop).await;
    progress.finish(&report.output);

    Out::with(|out| match report.output.as_str() {
        _ if flags.format.json => out.json(&report),
        "" => Ok(()),
        output => out.line(output),
    })?;
    conclude(&report, flags.quiet);
    Ok(report.status.into())
}

fn announce(plan: &Plan) {
    let name = style(one_line(&plan.name, 80)).for_stderr().bold();
    tell(&format!("{name} ({}), budget: {}", plan.pattern, plan.budget));
    for seat in &plan.seats {
        tell(&format!("  {}: {}", one_line(&seat.agent, 80), one_line(&seat.model, 200)));
    }
    if plan.uses_trial_model() {
        tell(
            "The embedded model is small, and is for trying things out. For real answers set a key, \
             such as OPENAI_API_KEY, or pass --model.",
        );
    }
}

fn conclude(report: &RunReport, is_quiet: bool) {
    let id = one_line(report.run_id.as_deref().unwrap_or_default(), 40);
    match &report.error {
        Some(question) if report.status == Status::Waiting => {
            let waiting = report.steps.iter().filter(|step| step.status == Status::Waiting).skip(1);
            [question]
                .into_iter()
                .chain(waiting.filter_map(|step| step.error.as_ref()))
                .for_each(|it| tell(&output::harmless(it)));
        }
        Some(error) => output::error(error),
        None => {}
    }
    if is_quiet {
        return;
    }
    tell(
        &style(format!("{}: {}; run {id}", report.status, report.usage.spend()))
            .for_stderr()
            .dim()
            .to_string(),
    );
    match report.status {
        Status::BudgetExhausted => {
            tell(&format!(
                "To go on: folkmoot resume {id}, with a higher --max-tokens or --max-cost, or --team"
            ));
        }
        Status::Waiting => tell(&format!(
            "To go on: folkmoot resume {id}, with --approve, --deny or --answer TEXT"
        )),
        Status::Cancelled => tell(&format!("To go on: folkmoot resume {id}")),
        _ => {}
    }
}

/// Resolves at the first Ctrl-C or request to terminate. A second one exits at once.
pub(super) fn interruption() -> impl Future<Output = ()> {
    let signals = Signals::listen();
    async {
        let Ok(mut signals) = signals else { return std::future::pending().await };
        signals.next().await;
        tokio::spawn(async move {
            signals.next().await;
            std::process::exit(Exit::Cancelled as i32);
        });
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
