//! `folkmoot batch`, `eval` and `tune`, and the replay and resume of those.

mod bar;
mod outputs;
mod print;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot::app::{
    AppError, Config, JobRequest, JobSettings, Launcher, OpenJob, RecordedJob, TeamFile,
};
use folkmoot::eval::{CaseReader, JobEvent};
use folkmoot::text::grouped;
use serde_json::json;

use self::bar::Bar;
use self::outputs::{Outputs, ResultWriter};
use crate::approver::Terminal;
use crate::args::{BatchArgs, EvalArgs, JobFlags, RunFlags, Scoring, TuneArgs};
use crate::dotenv;
use crate::exit::Exit;
use crate::output::{self, Out, one_line, tell};
use crate::signals::interruption;

pub(super) async fn batch(args: BatchArgs, content_in_spans: bool) -> Result<Exit, AppError> {
    let outputs = Outputs { results: args.out, ..Outputs::default() };
    start((args.cases, vec![args.team]), args.flags, outputs, content_in_spans, |_, request| {
        Ok(request)
    })
    .await
}

pub(super) async fn eval(args: EvalArgs, content_in_spans: bool) -> Result<Exit, AppError> {
    let EvalArgs {
        scoring,
        rivals,
        ablate,
        repeat,
        against,
        rescore,
        html,
        junit,
        fail_if_worse,
        ..
    } = args;
    let is_alone = args.teams.len() == 1 && !rivals && !ablate && against.is_none();
    let outputs =
        Outputs { results: args.out, html, junit, fail_if_worse, is_scored: true, team: None };
    start((args.cases.unwrap_or_default(), args.teams), args.flags, outputs, content_in_spans, |config, request| {
        if fail_if_worse && is_alone {
            return Err(AppError::BadInput("`--fail-if-worse` has nothing to compare with; add `--against EVAL`, or another arm".into()));
        }
        let find = |run: Option<String>| run.map(|run| config.traces().find(&run)).transpose();
        let settings = JobSettings { repeat, ..request.settings };
        Ok(scoring.of(JobRequest { rivals, ablate, against: find(against)?, rescore: find(rescore)?, settings, ..request }))
    })
    .await
}

pub(super) async fn tune(args: TuneArgs, content_in_spans: bool) -> Result<Exit, AppError> {
    let TuneArgs { scoring, models, tolerance, out, .. } = args;
    let outputs = Outputs { team: Some(out.clone()), is_scored: true, ..Outputs::default() };
    start((args.cases, vec![args.team]), args.flags, outputs, content_in_spans, |_, request| {
        let settings = JobSettings { tolerance: Some(tolerance), ..request.settings };
        let (models, out) =
            (models.iter().map(|it| it.trim().to_owned()).collect(), outputs::absolute(&out));
        Ok(scoring.of(JobRequest { tune: Some((models, out)), settings, ..request }))
    })
    .await
}

impl Scoring {
    fn of(self, request: JobRequest) -> JobRequest {
        let ((path, reader), has_named_target) = (request.cases, self.target.is_some());
        let cases = (path, self.target.into_iter().fold(reader, CaseReader::target));
        JobRequest {
            cases,
            has_named_target,
            score: Some(self.score),
            judge_model: self.judge_model,
            ..request
        }
    }
}

async fn start(
    (cases, teams): (PathBuf, Vec<PathBuf>),
    flags: JobFlags,
    outputs: Outputs,
    content_in_spans: bool,
    complete: impl FnOnce(&Config, JobRequest) -> Result<JobRequest, AppError>,
) -> Result<Exit, AppError> {
    let JobFlags { input, request, id, limit, seed, concurrency, run } = flags;
    let started = async {
        let outputs =
            outputs.checked(&Vec::from_iter(teams.iter().chain([&cases]).map(PathBuf::as_path)))?;
        let reader = input.iter().fold(CaseReader::new(), |reader, field| reader.input(field));
        let reader = id
            .into_iter()
            .fold(request.into_iter().fold(reader, CaseReader::request), CaseReader::id);
        let settings =
            JobSettings { seed, concurrency, outputs: json!(outputs), ..JobSettings::default() };
        let teams = teams.iter().map(TeamFile::load).collect::<Result<_, _>>()?;
        let config = super::config()?;
        let request = complete(
            &config,
            JobRequest {
                cases: (cases.clone(), reader),
                limit,
                teams,
                settings,
                ..JobRequest::default()
            },
        )?;
        carry_out(
            launcher(&config, &run, content_in_spans).start_job(request).await?,
            &outputs,
            &run,
        )
        .await
    };
    explained(started.await, &run)
}

pub(super) fn launcher(config: &Config, flags: &RunFlags, content_in_spans: bool) -> Launcher {
    let config = config.clone().keeping_local_models();
    #[cfg(feature = "local")]
    let config = if flags.quiet { config } else { config.on_local_progress(bar::of_downloads()) };
    let launcher =
        super::launcher(&config, &flags.choice).approver(Terminal::unattended(flags.yes));
    flags.trace.iter().fold(launcher, Launcher::trace).content_in_spans(content_in_spans)
}

/// Prints the report again. It writes no file.
pub(super) fn replay(recorded: &RecordedJob, flags: &RunFlags) -> Result<Exit, AppError> {
    let Outputs { fail_if_worse, is_scored, .. } = Outputs::stored(recorded.outputs());
    let (report, outputs) =
        (recorded.report()?, Outputs { fail_if_worse, is_scored, ..Outputs::default() });
    outputs.write(&report, flags.format, false)?;
    print::conclude(&report, &outputs, flags)
}

pub(super) async fn resume(
    recorded: RecordedJob,
    launcher: Launcher,
    team: Option<&Path>,
    flags: &RunFlags,
) -> Result<Exit, AppError> {
    let resumed = async {
        let (outputs, report) = (Outputs::stored(recorded.outputs()), recorded.report()?);
        if report.is_final() {
            outputs.write(&report, flags.format, false)?;
            return print::conclude(&report, &outputs, flags);
        }
        carry_out(
            launcher.resume_job(recorded, team.map(TeamFile::load).transpose()?).await?,
            &outputs,
            flags,
        )
        .await
    };
    explained(resumed.await, flags)
}

fn explained(result: Result<Exit, AppError>, flags: &RunFlags) -> Result<Exit, AppError> {
    match result.map_err(dotenv::explained) {
        Err(error) if flags.format.json => {
            Out::with(|out| out.json(&json!({"status": "failed", "error": error.to_string()})))
                .and(Err(error))
        }
        other => other,
    }
}

async fn carry_out(job: OpenJob, outputs: &Outputs, flags: &RunFlags) -> Result<Exit, AppError> {
    output::stop_repeating_warnings();
    job.previews()
        .flat_map(|(_, preview)| &preview.warnings)
        .for_each(|text| output::warning(text));
    let arms: Vec<String> =
        job.previews().map(|(name, preview)| print::arm(name, preview)).collect();
    let (cases, is_quiet) = (grouped(job.cases() as u64), flags.quiet);

    let (bar, writer) =
        (Arc::new(Bar::new(is_quiet)), Arc::new(ResultWriter::new(outputs, flags.format)));
    let (shown, written) = (Arc::clone(&bar), Arc::clone(&writer));
    let observer = move |event: JobEvent<'_>| match event {
        JobEvent::Started { id, budget, .. } if !is_quiet => {
            tell(&format!(
                "Job {}, with {cases} cases. Budget of the whole job: {budget}",
                one_line(id, 40)
            ));
            arms.iter().for_each(|line| tell(line));
        }
        JobEvent::Progress(progress) => shown.show(progress),
        JobEvent::Result(result) => shown.suspend(|| written.write(result)),
        _ => {}
    };
    let report = job.complete_or(observer, interruption()).await;
    bar.finish();
    let report = report?;
    let saved = writer.finish().and(outputs.write(&report, flags.format, true));
    let exit = print::conclude(&report, outputs, flags)?;
    saved.map_or_else(
        |error| {
            output::error(&format!("{error}; `folkmoot resume` writes it again"));
            Ok(Exit::Failed)
        },
        |()| Ok(exit),
    )
}
