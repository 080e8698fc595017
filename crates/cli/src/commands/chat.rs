//! `folkmoot chat`: the messages of one thread, at a prompt.

mod prompt;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use console::style;
use folkmoot::app::{AppError, Config, Launcher, RunReport, TeamFile};
use folkmoot::{Spend, Status};

use self::prompt::Prompt;
use crate::approver::Terminal;
use crate::args::{ChatArgs, Choice, attached};
use crate::dotenv;
use crate::exit::Exit;
use crate::output::{self, Out, one_line, tell};
use crate::progress::Progress;
use crate::signals::{Signal, Signals};

const HELP: &str = "Ctrl-C ends a turn, and Ctrl-D or /exit the chat. /file PATH attaches a file to the next message.";

struct Chat {
    args: ChatArgs,
    config: Config,
    team: TeamFile,
    thread: String,
    content_in_spans: bool,
    signals: Signals,
    spent: Spend,
    /// Whether a person types and reads.
    is_attended: bool,
    is_terminated: bool,
}

pub(super) async fn talk(args: ChatArgs, content_in_spans: bool) -> Result<Exit, AppError> {
    let config = super::config()?.keeping_local_models();
    let team = match &args.team {
        Some(path) => TeamFile::load(path)?,
        None => TeamFile::solo(args.system.clone(), args.profile.clone()),
    };
    let thread =
        args.thread.clone().unwrap_or_else(|| format!("chat-{}", &folkmoot::new_run_id()[..8]));
    let launcher = super::launcher(&config, &args.choice).thread(&thread);
    let preview = launcher.check(team.clone()).await.map_err(dotenv::explained)?;
    let is_attended =
        io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    if !args.quiet {
        super::run::announce(&preview, false);
        tell(&format!("This is the thread {}.", one_line(&thread, 200)));
        if is_attended {
            tell(HELP);
        }
    }
    preview.warnings.iter().for_each(|text| output::warning(text));

    let (signals, spent) = (Signals::listen(), Spend::default());
    let mut chat = Chat {
        args,
        config,
        team,
        thread,
        content_in_spans,
        signals,
        spent,
        is_attended,
        is_terminated: false,
    };
    let exit = chat.converse().await?;
    if !chat.args.quiet && chat.spent.calls > 0 {
        tell(&format!(
            "To go on, start the chat again with --thread {}",
            one_line(&chat.thread, 200)
        ));
    }
    Ok(exit)
}

impl Chat {
    /// Where nobody attends, the first message that does not complete ends it, since the next ones
    /// would lack their context.
    async fn converse(&mut self) -> Result<Exit, AppError> {
        let prompt = Prompt::new(self.config.home().join("chat-history"), self.is_attended)?;
        let mut files: Vec<PathBuf> = Vec::new();
        loop {
            let line = tokio::select! {
                line = prompt.read() => line?,
                _ = self.signals.next() => return Ok(Exit::Cancelled),
            };
            let Some(line) = line else { return Ok(Exit::Completed) };
            let result = match line.trim() {
                "" => continue,
                "/exit" | "/quit" => return Ok(Exit::Completed),
                "/help" | "/file" => {
                    tell(HELP);
                    continue;
                }
                line if let Some(path) = line.strip_prefix("/file ") => {
                    let path = PathBuf::from(path.trim().trim_matches(['"', '\'']));
                    attached(String::new(), std::slice::from_ref(&path))
                        .map(|_| files.push(path))
                        .map(|()| Status::Completed)
                }
                line => self.send(line, &std::mem::take(&mut files)).await,
            };
            match result {
                _ if self.is_terminated => return Ok(Exit::Cancelled),
                Ok(Status::BudgetExhausted) if self.has_cap() => return Ok(Exit::BudgetExhausted),
                Ok(status) if status != Status::Completed && !self.is_attended => {
                    return Ok(status.into());
                }
                Ok(_) => {}
                Err(error) if self.is_attended => output::error(&error.to_string()),
                Err(error) => return Err(error),
            }
        }
    }

    fn has_cap(&self) -> bool {
        self.args.choice.max_cost.is_some()
            || self.args.choice.max_tokens.is_some_and(|max| max > 0)
    }

    /// The flags cap the whole chat, so each message gets what is left.
    fn launcher(&self, config: &Config) -> Launcher {
        let Choice { max_tokens, max_cost, .. } = self.args.choice;
        let whole = folkmoot::Budget::unlimited()
            .with_tokens(max_tokens.filter(|max| *max > 0))
            .with_cost(max_cost);
        let left = whole.less(self.spent);
        let launcher = super::launcher(config, &self.args.choice).thread(&self.thread);
        // A cap of 0 would be none, and no call fits in 1.
        let launcher = left
            .max_tokens()
            .map(|tokens| tokens.max(1))
            .into_iter()
            .fold(launcher, Launcher::max_tokens);
        left.max_cost().into_iter().fold(launcher, Launcher::max_cost)
    }

    async fn send(&mut self, text: &str, files: &[PathBuf]) -> Result<Status, AppError> {
        let (request, media) = attached(text.to_owned(), files)?;
        let progress = Progress::new(self.args.quiet);
        let progress = Arc::new(if self.is_attended && !self.args.format.json {
            progress.in_conversation()
        } else {
            progress
        });
        let launcher = self
            .launcher(&progress.watch_downloads(self.config.clone()))
            .observer(progress.clone())
            .approver(Terminal::new(self.args.yes, progress.clone()))
            .content_in_spans(self.content_in_spans)
            .attachments(media);
        let Self { signals, is_terminated, .. } = self;
        let mut stop =
            std::pin::pin!(async { *is_terminated = signals.next().await == Signal::Terminate });
        let run = tokio::select! {
            run = launcher.start(self.team.clone(), request) => run?,
            () = &mut stop => return Ok(Status::Cancelled),
        };
        progress.start(run.preview());
        let report = run.complete_or(stop).await;
        let is_shown = progress.finish(&report.output);
        self.spent += report.usage.spend();
        Out::with(|out| match report.output.as_str() {
            _ if self.args.format.json => out.json(&report),
            output if is_shown || output.is_empty() => Ok(()),
            output => out.line(output),
        })?;
        conclude(&report, self.spent, self.args.quiet);
        Ok(report.status)
    }
}

fn conclude(report: &RunReport, spent: Spend, is_quiet: bool) {
    let id = one_line(report.run_id.as_deref().unwrap_or_default(), 40);
    if report.status != Status::Completed {
        report
            .error
            .iter()
            .filter(|_| report.status != Status::Cancelled)
            .for_each(|error| output::error(error));
        tell(&format!(
            "That message is not in the thread, since its run ended as {}. To finish it: folkmoot resume {id}",
            report.status
        ));
    }
    if !is_quiet {
        tell(&style(format!("so far {spent}; run {id}")).for_stderr().dim().to_string());
    }
}
