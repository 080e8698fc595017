//! What `run`, `ask`, `roundtable`, `factory`, `replay`, `resume` and `fork` share.

use std::path::PathBuf;
use std::sync::Arc;

use console::style;
use folkmoot::app::{
    AppError, Config, Exec, Launcher, OpenExec, PlanFile, Preview, RecordedJob, Run, RunReport,
    TeamFile,
};
use folkmoot::approval::Response;
use folkmoot::patterns::Trigger;
use folkmoot::trace::Trace;
use folkmoot::{Media, Status};

use crate::approver::Terminal;
use crate::args::{
    Conditions, OtherCaps, RequestArgs, RunFlags, RunName, ThreadName, UnreadInput, attached,
};
use crate::dotenv;
use crate::exit::Exit;
use crate::output::{self, Out, one_line, tell};
use crate::progress::Progress;
use crate::signals::interruption;

/// Where a run comes from.
pub(super) enum Source {
    Team {
        team: PathBuf,
        request: RequestArgs,
        thread: ThreadName,
    },
    Solo {
        request: RequestArgs,
        system: Option<String>,
        profile: Option<String>,
        thread: ThreadName,
    },
    Roundtable {
        topic: RequestArgs,
        agents: Vec<String>,
        rounds: u32,
    },
    Factory {
        plan: PathBuf,
    },
    Replay {
        run: RunName,
        team: Option<PathBuf>,
    },
    Resume {
        run: RunName,
        team: Option<PathBuf>,
        response: Option<Response>,
        caps: OtherCaps,
    },
    Fork {
        run: RunName,
        team: Option<PathBuf>,
        at: u32,
    },
}

impl Source {
    fn unread_input(&self) -> UnreadInput {
        match self {
            Self::Team { request, .. }
            | Self::Solo { request, .. }
            | Self::Roundtable { topic: request, .. } => request.unread_input(),
            _ => UnreadInput::default(),
        }
    }

    /// The job of many runs that it names, if it names one. Any error is left for `open` to give.
    async fn job(&self) -> Option<RecordedJob> {
        let (Self::Replay { run, .. } | Self::Resume { run, .. }) = self else { return None };
        RecordedJob::read(&super::config().ok()?.traces().find(&run.run).ok()?).await.ok()?
    }

    /// The run of `exec` that it resumes or forks, if it names one.
    async fn exec(&self, flags: &RunFlags) -> Result<Option<OpenExec>, AppError> {
        let (Self::Resume { run, team: None, .. } | Self::Fork { run, team: None, .. }) = self
        else {
            return Ok(None);
        };
        let Ok(config) = super::config() else { return Ok(None) };
        let is_exec =
            |trace: &Trace| trace.started().is_ok_and(|started| Exec::of(&started).is_some());
        let Some(trace) = config.traces().find(&run.run).ok().filter(is_exec) else {
            return Ok(None);
        };
        let launcher =
            flags.trace.iter().fold(super::launcher(&config, &flags.choice), Launcher::trace);
        match self {
            Self::Fork { at, .. } => launcher.fork_exec(&trace, *at).await.map(Some),
            Self::Resume { caps, .. } => {
                going_on(launcher, None, caps).resume_exec(&trace).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn open(self, config: &Config, launcher: Launcher) -> Result<Run, AppError> {
        let load = |path: Option<PathBuf>| path.map(TeamFile::load).transpose();
        let find = |run: RunName| config.traces().find(&run.run);
        match self {
            Self::Team { team, request, thread } => {
                let launcher = thread.thread.into_iter().fold(launcher, Launcher::thread);
                start(launcher, TeamFile::load(team)?, request.read()?).await
            }
            Self::Solo { request, system, profile, thread } => {
                let launcher = thread.thread.into_iter().fold(launcher, Launcher::thread);
                let (request, files) = request.split()?;
                // Who sets up one agent means to ask that agent.
                let trigger =
                    Trigger::find(&request).filter(|_| system.is_none() && profile.is_none());
                let (team, request) = match trigger.transpose()? {
                    Some(it) => {
                        (TeamFile::roundtable(it.agents(), it.rounds())?, it.topic().to_owned())
                    }
                    None => (TeamFile::solo(system, profile), request),
                };
                start(launcher, team, attached(request, &files)?).await
            }
            Self::Roundtable { topic, agents, rounds } => {
                start(launcher, TeamFile::roundtable(&agents, rounds)?, topic.read()?).await
            }
            Self::Factory { plan } => launcher.start_factory(PlanFile::load(plan)?).await,
            Self::Replay { run, team } => launcher.replay(&find(run)?, load(team)?).await,
            Self::Fork { run, team, at } => launcher.fork(&find(run)?, at, load(team)?).await,
            Self::Resume { run, team, response, caps } => {
                let launcher = going_on(launcher, response, &caps);
                match team {
                    Some(plan) if PlanFile::is_at(&plan) => {
                        launcher.resume_factory(&find(run)?, PlanFile::load(plan)?).await
                    }
                    team => launcher.resume(&find(run)?, load(team)?).await,
                }
            }
        }
    }
}

fn going_on(launcher: Launcher, response: Option<Response>, caps: &OtherCaps) -> Launcher {
    let launcher = response.into_iter().fold(launcher, Launcher::respond);
    let launcher = caps.max_calls.into_iter().fold(launcher, Launcher::max_calls);
    caps.max_seconds.into_iter().fold(launcher, Launcher::max_time)
}

async fn start(
    launcher: Launcher,
    team: TeamFile,
    (request, media): (String, Vec<Media>),
) -> Result<Run, AppError> {
    launcher.attachments(media).start(team, request).await
}

pub(super) async fn execute(
    source: Source,
    conditions: Conditions,
    flags: RunFlags,
    content_in_spans: bool,
) -> Result<Exit, AppError> {
    if let Some(job) = source.job().await {
        return match source {
            Source::Resume { team, response, caps, .. } if conditions.fail_if.is_empty() => {
                let launcher = super::job::launcher(&super::config()?, &flags, content_in_spans);
                super::job::resume(
                    job,
                    going_on(launcher, response, &caps),
                    team.as_deref(),
                    &flags,
                )
                .await
            }
            Source::Replay { team: None, .. } if conditions.fail_if.is_empty() => {
                super::job::replay(&job, &flags)
            }
            _ => Err(AppError::BadInput(
                "that flag is for a single run; name one of the job's, as in JOB-1".into(),
            )),
        };
    }
    if let Some(opened) = source.exec(&flags).await? {
        return Ok(super::exec::complete(opened, flags.quiet).await);
    }
    let progress = Arc::new(Progress::new(flags.quiet));
    let is_replay = matches!(source, Source::Replay { .. });
    let mut unread_input = source.unread_input();
    let opened = async {
        let config = progress.watch_downloads(super::config()?);
        let launcher = super::launcher(&config, &flags.choice)
            .observer(progress.clone())
            .approver(Terminal::new(flags.yes, progress.clone()))
            .content_in_spans(content_in_spans);
        let launcher = conditions
            .fail_if
            .iter()
            .fold(launcher, |it, (pointer, value)| it.fail_if(pointer, value));
        source.open(&config, flags.trace.iter().fold(launcher, Launcher::trace)).await
    };
    let run = match opened.await.map_err(dotenv::explained) {
        Ok(run) => run,
        Err(error) if flags.format.json => {
            return Out::with(|out| out.json(&RunReport::from(&error))).and(Err(error));
        }
        Err(error) => return Err(error),
    };

    let stop = interruption();
    if !flags.quiet {
        announce(run.preview(), is_replay);
    }
    run.preview().warnings.iter().for_each(|text| output::warning(text));
    unread_input.warn();
    progress.start(run.preview());
    let report = run.complete_or(stop).await;
    progress.finish(&report.output);

    Out::with(|out| match report.output.as_str() {
        _ if flags.format.json => out.json(&report),
        "" => Ok(()),
        output => out.line(output),
    })?;
    unread_input.warn();
    conclude(&report, flags.quiet);
    let Some(condition) = &report.failed_on else { return Ok(report.status.into()) };
    let how =
        if report.data.is_some() { "meets" } else { "is not typed, and so counts as meeting" };
    tell(&format!("The answer {how} `--fail-if {}`.", one_line(condition, 300)));
    Ok(Exit::ConditionMet)
}

pub(super) fn announce(preview: &Preview, is_replay: bool) {
    let name = style(one_line(&preview.name, 80)).for_stderr().bold();
    tell(&format!("{name} ({}), budget: {}", super::check::kind(preview), preview.budget));
    if preview.has_default_token_cap && preview.budget.max_cost().is_some() {
        tell(
            "The default cap of 300,000 tokens holds beside the dollar cap; `--max-tokens 0` lifts it.",
        );
    }
    for seat in &preview.seats {
        tell(&format!("  {}: {}", one_line(&seat.agent, 80), one_line(&seat.model, 200)));
    }
    if preview.uses_trial_model() && !is_replay {
        tell(
            "The embedded model is small, and is for trying things out. For real answers set a key, \
             such as OPENAI_API_KEY, or pass --model.",
        );
        dotenv::key_hint().iter().for_each(|hint| tell(hint));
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
        Status::BudgetExhausted
            if report.error.iter().any(|it| it.contains("`folkmoot budget set`")) =>
        {
            tell(&format!("To go on once that budget has room: folkmoot resume {id}"));
        }
        Status::BudgetExhausted => {
            tell(&format!(
                "To go on: folkmoot resume {id}, with a higher --max-tokens, --max-cost, --max-calls or --max-seconds"
            ));
        }
        Status::Waiting => tell(&format!(
            "To go on: folkmoot resume {id}, with --approve, --deny or --answer TEXT"
        )),
        Status::Cancelled => tell(&format!("To go on: folkmoot resume {id}")),
        _ => {}
    }
}
