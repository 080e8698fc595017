//! The `shell` tool.

use std::path::PathBuf;
use std::time::Duration;

use folkmoot_core::text;
use folkmoot_core::tool::parse_arguments;
use folkmoot_core::{Env, Secret, Tool, ToolContext, ToolError, ToolSpec, async_trait};
use folkmoot_process::{Command, Process, Sandbox};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::builtin::{MAX_RESULT_BYTES, PROGRAMS, redacted, sandbox_advice, spec_of};

const PROGRAM: &str = if cfg!(unix) { "/bin/sh" } else { "sh" };
/// Lets the tool's own time-out, which keeps the output so far, come before the runtime's.
const HEAD_START: Duration = Duration::from_secs(5);
const HOW_TO_GET_THE_REST: &str = "To see it, send the output to a file and read that in parts.";

/// The tool `shell`, which runs a command line with `sh`.
///
/// **Without a [sandbox](Self::sandbox) a command can do whatever the user can**, and the folder is
/// only where it starts. Its environment has no keys, and what it started is ended with it.
///
/// ```
/// use std::time::Duration;
///
/// let shell = folkmoot_tools::Shell::new("project").timeout(Duration::from_secs(600));
/// ```
#[derive(Debug, Clone)]
pub struct Shell {
    dir: PathBuf,
    env: Env,
    timeout: Duration,
    sandbox: Option<Sandbox>,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The command line, in POSIX sh syntax.
    command: String,
}

impl Shell {
    /// The tool's name.
    pub const NAME: &str = "shell";
    /// How long a command may run unless [another time](Self::timeout) is set.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

    /// A shell whose commands start in `dir`.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            env: Env::from_process(),
            timeout: Self::DEFAULT_TIMEOUT,
            sandbox: None,
        }
    }

    /// Sets the environment, which is otherwise this process's. Either way a command gets it
    /// [without keys](Env::without_keys).
    #[must_use]
    pub fn env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// Sets how long a command may run.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Confines its commands. Where the system cannot do that, none runs.
    #[must_use]
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        let description = "Run a command line with POSIX sh in the project's folder, and get its \
            stdout, stderr and exit status. Each call is a new shell with no input, so `cd` and \
            variables do not carry over and nothing may prompt. Background processes are ended \
            when the command ends. Long output is cut in the middle.";
        let confined = " It runs in a sandbox, whose /tmp is empty at the start of each call.";
        let description =
            [description, if self.sandbox.is_some() { confined } else { "" }].concat();
        spec_of::<Arguments>(Self::NAME, description)
            .timeout(self.timeout.saturating_add(HEAD_START))
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let Arguments { command } = parse_arguments(arguments)?;
        if command.trim().is_empty() {
            return Err(ToolError::new("`command` is empty. Give a command line, such as `ls`."));
        }
        let _place = PROGRAMS.enter().await;
        let mut process = Command::new(PROGRAM)
            .args(["-c", "--", &command])
            .dir(&self.dir)
            .sandbox(self.sandbox.clone())
            .vars(self.env.without_keys(context.secrets()).iter())
            .spawn("")?;
        let ended = tokio::time::timeout(self.timeout, process.wait()).await;
        let mut output = output(&process, context.secrets());
        // Where all went well, stdout is more likely to quote such words than to mean them.
        let has_succeeded = matches!(ended, Ok(Ok(status)) if status.success());
        let said = if has_succeeded { process.stderr() } else { output.clone() };
        output += &sandbox_advice(self.sandbox.as_ref(), Self::NAME, &said);
        let failure = match ended {
            Ok(Ok(status)) if status.success() => return Ok(format!("{output}[{status}]")),
            Ok(Ok(status)) => status.to_string(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("the command was stopped at its time-out of {:?}", self.timeout),
        };
        Err(ToolError::new(format!("{output}[{failure}]")))
    }
}

/// Stdout, then stderr under a label. Each ends in a line break unless it is empty.
fn output(process: &Process, secrets: &[Secret]) -> String {
    let stdout = redacted(String::from_utf8_lossy(process.stdout()), secrets);
    let mut output = both_ends(stdout.trim_end_matches(['\r', '\n']));
    if !output.is_empty() {
        output.push('\n');
    }
    let tail = process.stderr_tail();
    let stderr = redacted(tail.text(), secrets);
    let stderr = stderr.trim_end();
    if tail.was_cut() {
        // The cut may have gone through a key, so the word that it went through is left out.
        let rest = stderr.split_once(char::is_whitespace).map_or("", |(_, rest)| rest);
        output += &format!("[stderr, whose start was cut. {HOW_TO_GET_THE_REST}]\n{rest}\n");
    } else if !stderr.is_empty() {
        output += &format!("[stderr]\n{stderr}\n");
    }
    output
}

fn both_ends(text: &str) -> String {
    let notice = |bytes| format!("[A part of {bytes} bytes was cut here. {HOW_TO_GET_THE_REST}]");
    text::both_ends(text, MAX_RESULT_BYTES, notice)
}
