//! One call: start the program, follow it, and make a reply of what it said.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use folkmoot_core::model::Sink;
use folkmoot_core::text::grouped;
use folkmoot_core::{
    Finish, Message, Model, ModelError, ModelErrorKind, Money, Part, Reply, Request, Role,
};
use folkmoot_process::{Command, Output, Process};
use serde_json::Value;
use tempfile::TempPath;
use tokio::time::timeout;

use crate::bookmark::Bookmark;
use crate::dialect::{Launch, Reader, Turn};
use crate::failure::{Failure, stderr_tail};
use crate::progress::{Bill, Progress, Report, redacted};
use crate::{CodingCli, prompt};

/// How long a program may stay silent after its result before it is ended and the result is kept.
const LINGER: Duration = Duration::from_secs(30);
/// What OpenAI bills for a search of the web: one cent.
const SEARCH_NANOS: u64 = 10_000_000;

pub(crate) async fn make(
    cli: &CodingCli,
    request: &Request<'_>,
    sink: Sink<'_>,
) -> Result<Reply, ModelError> {
    if let Some(tool) = request.tools.first() {
        let message = format!(
            "`{}` uses its own tools and cannot call `{}`; take the tools away from agent `{}`, \
             or give it a model that is not a coding program",
            cli.program, tool.name, request.agent
        );
        return Err(ModelError::new(ModelErrorKind::InvalidRequest, message).unbilled());
    }
    let attempt =
        Attempt { cli, request, command: cli.command(request.workdir)?, home: cli.home() };
    timeout(cli.timeout, attempt.converse(sink)).await.unwrap_or_else(|_| {
        let message = format!(
            "`{}` did not finish within {:?} and was ended; narrow the task or raise the time-out",
            cli.program, cli.timeout
        );
        // It has made its own retries, and would most likely take as long again.
        Err(ModelError::new(ModelErrorKind::Timeout, message).with_transient(false))
    })
}

struct Attempt<'a> {
    cli: &'a CodingCli,
    request: &'a Request<'a>,
    command: Command,
    home: Option<PathBuf>,
}

/// A run that has ended.
struct EndedProcess {
    report: Report,
    ending: Result<Finish, Failure>,
    /// Whether the program exited by itself, and so has saved its conversation.
    has_exited: bool,
}

impl Attempt<'_> {
    async fn converse(&self, sink: Sink<'_>) -> Result<Reply, ModelError> {
        if let Some((bookmark, unseen)) = Bookmark::latest(self.cli.program, self.request.messages)
            && self.in_home(bookmark.clone(), Bookmark::take_ticket).await == Some(true)
        {
            let run = self.run(Some(&bookmark), unseen, sink).await?;
            if !self.found_nothing_to_resume(&run) {
                return self.conclude(run, Some(&bookmark)).await;
            }
        }
        let run = self.run(None, self.request.messages, sink).await?;
        self.conclude(run, None).await
    }

    async fn run(
        &self,
        from: Option<&Bookmark>,
        unseen: &[Message],
        sink: Sink<'_>,
    ) -> Result<EndedProcess, ModelError> {
        let (cli, request, dialect) = (self.cli, self.request, self.cli.program.dialect());
        let prompt = self.prompt(from, unseen)?;
        let resume = from.map(|bookmark| bookmark.conversation.as_str());
        let turn = Turn { cli, request, prompt: &prompt, resume };
        let (process, _file) = self.start((dialect.launch)(self.command.clone(), &turn)).await?;

        let mut reader = (dialect.reader)();
        let mut progress = Progress::new(sink, cli.key());
        let output = follow(process, &mut *reader, &mut progress).await.map_err(|error| {
            let message = format!("`{}` failed: {error}", cli.program);
            ModelError::new(ModelErrorKind::InvalidReply, message)
        })?;
        let mut report = progress.report;
        let mut ending = report.ending.take().unwrap_or(Err(Failure::default()));
        if let (Err(failure), Some(output)) = (&mut ending, &output) {
            if output.status.success() && !report.has_begun {
                let message = format!(
                    "`{}` wrote none of the events that were expected; update it with \
                     `npm install -g {}`",
                    cli.program, dialect.package
                );
                return Err(ModelError::new(ModelErrorKind::InvalidReply, message));
            }
            if failure.message.is_empty() {
                let words = stderr_tail(&output.stderr);
                failure.message = format!("it ended with no answer ({}). {words}", output.status);
            }
            reader.explain(output.status.code().unwrap_or_default(), failure);
        }
        Ok(EndedProcess { report, ending, has_exited: output.is_some() })
    }

    fn prompt(&self, from: Option<&Bookmark>, unseen: &[Message]) -> Result<String, ModelError> {
        let (dialect, system) = (self.cli.program.dialect(), self.request.system);
        let is_known = from.map_or(system.is_empty(), |bookmark| bookmark.has_instructions(system));
        let instructions = (!dialect.takes_system_prompt && !is_known).then_some(system);
        let prompt = prompt::compose(instructions, unseen);
        if prompt.len() > dialect.max_prompt_bytes {
            let message = format!(
                "the prompt has {} bytes and `{}` takes {}; shorten it, or put the material in \
                 files that the program can read",
                grouped(prompt.len() as u64),
                self.cli.program,
                grouped(dialect.max_prompt_bytes as u64)
            );
            return Err(ModelError::new(ModelErrorKind::ContextOverflow, message).unbilled());
        }
        Ok(prompt)
    }

    /// The process, and the file that must outlast it.
    async fn start(&self, launch: Launch) -> Result<(Process, Option<TempPath>), ModelError> {
        let Launch { mut command, stdin, file } = launch;
        let config_dir = self.cli.config_dir.clone();
        let prepare = tokio::task::spawn_blocking(move || {
            if let Some(dir) = config_dir {
                let problem = |error| format!("{} cannot be created: {error}", dir.display());
                create_private_dir(&dir).map_err(problem)?;
            }
            let written = file.map(|file| file.write().map(|path| (file.flag, path))).transpose();
            written.map_err(|error| format!("a temporary file cannot be written: {error}"))
        });
        let file = prepare.await.unwrap_or_else(|error| Err(error.to_string()));
        let file = file.map_err(|problem| {
            ModelError::setup(format!("`{}` cannot run: {problem}", self.cli.program))
        })?;
        if let Some((flag, path)) = &file {
            command = command.arg(flag).arg(path.as_os_str());
        }
        let process = command.spawn(stdin).map_err(|error| self.cli.start_error(&error))?;
        Ok((process, file.map(|(_, path)| path)))
    }

    fn found_nothing_to_resume(&self, run: &EndedProcess) -> bool {
        let mut phrases = self.cli.program.dialect().gone_phrases.iter();
        let is_gone = |failure: &Failure| phrases.any(|phrase| failure.message.contains(phrase));
        !run.report.has_output && run.ending.as_ref().is_err_and(is_gone)
    }

    async fn conclude(
        &self,
        run: EndedProcess,
        from: Option<&Bookmark>,
    ) -> Result<Reply, ModelError> {
        let EndedProcess { report, ending, has_exited } = run;
        let is_running_total = self.cli.program.dialect().reports_running_total;
        let before = from.filter(|_| is_running_total).map(|from| from.total).unwrap_or_default();
        // No answer comes free, so a count of nothing means that the program was told none.
        let bill = report.bill.map(|total| total.since(before)).filter(|bill| !bill.is_nothing());
        let bill = bill.map(|bill| self.with_searches(bill, report.searches));
        let finish = ending.map_err(|failure| failure.into_error(self.cli, &report, bill))?;

        let answer = redacted(self.cli.key().as_ref(), &report.answer).into_owned();
        let part =
            if finish == Finish::Refused { Part::Refusal(answer) } else { Part::Text(answer) };
        let mut message = Message::new(Role::Assistant, [part]);
        let total = report.bill.unwrap_or(before);
        let conversation = report.conversation.filter(|_| has_exited);
        if let Some(bookmark) =
            conversation.and_then(|id| Bookmark::next(from, id, self.request.system, total))
        {
            message = bookmark.attach(self.cli.program, message);
            self.in_home(bookmark, Bookmark::issue_ticket).await;
        }
        let reply = Reply::new(message).finish(finish);
        Ok(reply.usage(bill.map(|bill| bill.usage)).cost(bill.and_then(|bill| bill.cost)))
    }

    /// On a key each search is billed beside the tokens.
    fn with_searches(&self, bill: Bill, searches: u64) -> Bill {
        let price = self.cli.info().price.filter(|_| searches > 0 && self.cli.key().is_some());
        let Some(price) = price else { return bill };
        let nanos =
            price.cost(&bill.usage).nanos().saturating_add(searches.saturating_mul(SEARCH_NANOS));
        Bill { cost: Some(Money::from_nanos(nanos)), ..bill }
    }

    /// Handles a ticket off the async threads. `None` if the program's folder is not known.
    async fn in_home<T: Send + 'static>(
        &self,
        bookmark: Bookmark,
        action: fn(&Bookmark, &Path) -> T,
    ) -> Option<T> {
        let home = self.home.clone()?;
        tokio::task::spawn_blocking(move || action(&bookmark, &home)).await.ok()
    }
}

/// Reads events until the program exits. `None` if it lingered after its result and was ended.
async fn follow(
    mut process: Process,
    reader: &mut dyn Reader,
    progress: &mut Progress<'_>,
) -> Result<Option<Output>, folkmoot_process::Error> {
    loop {
        let line = match progress.report.ending {
            None => process.next_line().await,
            Some(_) => match timeout(LINGER, process.next_line()).await {
                Ok(line) => line,
                Err(_) => return Ok(None),
            },
        };
        let Some(line) = line? else { return process.output().await.map(Some) };
        if let Ok(event @ Value::Object(_)) = serde_json::from_str(&line) {
            progress.report.has_begun = true;
            reader.read(&event, progress);
        }
    }
}

/// The folder will hold a login and whole conversations.
fn create_private_dir(dir: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}
