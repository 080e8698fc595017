//! Any program that takes a prompt, as a model.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_coding_cli::compose_prompt;
use folkmoot_core::model::{ModelInfo, Sink};
use folkmoot_core::text::both_ends;
use folkmoot_core::{
    Env, Error, Message, Model, ModelError, ModelErrorKind, Price, Provider, Reply, Request,
    Secret, async_trait,
};
use folkmoot_process::{Command, Output, Sandbox};

use crate::Meter;
use crate::coding_cli::books_of;

const PLACEHOLDER: &str = "{prompt}";
const SHOWN_BYTES: usize = 2_000;

/// A program as a [`Model`], and as the [`Provider`] of that one model. [`Meter::program`] makes one.
///
/// Each call starts it anew. It gets the conversation on stdin, or in place of an argument
/// `{prompt}`, and what it writes to stdout is the answer. Its own requests to models are metered.
#[derive(Debug, Clone)]
#[must_use]
pub struct ProgramAgent {
    meter: Meter,
    words: Vec<String>,
    env: Env,
    workdir: PathBuf,
    sandbox: Option<Sandbox>,
    timeout: Duration,
    info: ModelInfo,
}

impl Meter {
    /// The model `id` that runs `command`: a program and its arguments, which no shell reads. The
    /// program gets `env` without its keys.
    ///
    /// # Errors
    /// When the command is empty.
    pub fn program(
        &self,
        id: impl Into<String>,
        command: impl IntoIterator<Item = impl Into<String>>,
        env: &Env,
    ) -> Result<ProgramAgent, Error> {
        let words: Vec<String> = command.into_iter().map(Into::into).collect();
        if Command::from_words(&words).is_none() {
            return Err(Error::Invalid(
                "the `command` names no program; write one such as [\"python3\", \"agent.py\"]"
                    .to_owned(),
            ));
        }
        let mut info = ModelInfo::new(id);
        info.is_metered_program = true;
        let timeout = folkmoot_coding_cli::CodingCli::DEFAULT_TIMEOUT;
        Ok(ProgramAgent {
            meter: self.clone(),
            words,
            env: env.clone(),
            workdir: PathBuf::new(),
            sandbox: None,
            timeout,
            info,
        })
    }
}

impl ProgramAgent {
    /// Sets the folder that the program works in, for a request that names none.
    pub fn workdir(self, dir: impl Into<PathBuf>) -> Self {
        Self { workdir: dir.into(), ..self }
    }

    /// Confines the program. The folder that it works in takes the place of the sandbox's own root.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// Sets how long a call may take. The default is half an hour.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets one price for all the program's requests, in place of those of their models.
    pub fn price(mut self, price: Price) -> Self {
        self.meter.price = Some(price);
        self
    }

    fn command(&self, dir: &std::path::Path, prompt: &str) -> Command {
        let arguments = self.words[1..].iter().map(|word| word.replace(PLACEHOLDER, prompt));
        Command::new(&self.words[0])
            .args(arguments)
            .dir(dir)
            .sandbox(self.sandbox.clone().map(|it| it.root(dir)))
    }

    fn answer(&self, output: &Output) -> Result<Reply, ModelError> {
        if output.status.success() {
            let text = String::from_utf8_lossy(&output.stdout);
            return Ok(Reply::new(Message::assistant(text.trim_start_matches('\u{feff}').trim())));
        }
        let said = both_ends(output.stderr.trim(), SHOWN_BYTES, |_| "…".to_owned());
        let advice = self.sandbox.iter().flat_map(|it| it.advice(&output.stderr));
        let said = [said].into_iter().chain(advice).collect::<Vec<_>>().join(" ");
        Err(self.failure(ModelErrorKind::Other, &format!("failed ({}): {said}", output.status)))
    }

    /// It is not run again, since it may have changed something.
    fn failure(&self, kind: ModelErrorKind, problem: &str) -> ModelError {
        ModelError::new(kind, format!("`{}` {problem}", self.words[0])).with_transient(false)
    }
}

#[async_trait]
impl Model for ProgramAgent {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn generate(&self, request: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        if let Some(tool) = request.tools.first() {
            let problem = format!(
                "uses its own tools and cannot call `{}`; take the tools away from agent `{}`",
                tool.name, request.agent
            );
            return Err(self.failure(ModelErrorKind::InvalidRequest, &problem));
        }
        let prompt =
            compose_prompt(Some(request.system).filter(|it| !it.is_empty()), request.messages);
        let endpoint = self.meter.open(None)?;
        let visit = endpoint.visit(books_of(request)?);
        // As an argument, a prompt must not pass for a flag.
        let argument = if prompt.starts_with('-') { format!(" {prompt}") } else { prompt.clone() };
        let command = self.command(request.workdir.unwrap_or(&self.workdir), &argument);
        let (command, _) =
            endpoint.tunnel(command.vars(endpoint.environment(&self.env, &[]).iter()))?;
        let has_placeholder = self.words[1..].iter().any(|word| word.contains(PLACEHOLDER));
        let run = async {
            command.spawn(if has_placeholder { String::new() } else { prompt })?.output().await
        };
        let output = tokio::time::timeout(self.timeout, run).await;
        visit.end().await;
        match output {
            Ok(Ok(output)) => self.answer(&output),
            Ok(Err(error)) => Err(self.failure(ModelErrorKind::Other, &format!("failed: {error}"))),
            Err(_) => {
                let problem = format!(
                    "did not finish within {:?} and was ended; narrow the task or raise the time-out",
                    self.timeout
                );
                Err(self.failure(ModelErrorKind::Timeout, &problem))
            }
        }
    }
}

impl Provider for ProgramAgent {
    /// Every name is the program itself.
    fn model(&self, _: &str) -> Result<Arc<dyn Model>, ModelError> {
        let found = self.command(&self.workdir, "").vars(self.env.iter()).locate();
        found.map_err(|error| ModelError::setup(error.to_string()))?;
        Ok(Arc::new(self.clone()))
    }

    fn secrets(&self) -> Vec<Secret> {
        self.meter.secrets()
    }
}
