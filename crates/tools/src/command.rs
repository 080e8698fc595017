//! An external command as a tool.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use folkmoot_core::text::grouped;
use folkmoot_core::{Env, Error, Secret, Tool, ToolContext, ToolError, ToolSpec, async_trait};
use folkmoot_process::{Command, Output, Sandbox};
use serde_json::Value;

use crate::arguments::ArgumentSchema;
use crate::builtin::{PROGRAMS, redacted, sandbox_advice};

const DIAGNOSTIC_BYTES: usize = 2_000;

/// A tool that runs a program: the arguments go to its stdin as one line of JSON, and its stdout
/// is the result.
///
/// Arguments that do not fit the schema never reach the program. An exit status other than zero
/// is an error that carries the end of stderr. A program that writes more than 16 MiB is stopped.
/// What the program started is ended with it, also when the call is dropped.
///
/// ```
/// use folkmoot_core::ToolSpec;
/// use folkmoot_tools::CommandTool;
/// use serde_json::json;
///
/// let parameters = json!({"type": "object", "properties": {"id": {"type": "string"}}});
/// let spec = ToolSpec::new("lookup", "Look up an order.", parameters).safe_to_repeat(true);
/// let lookup = CommandTool::new(spec, ["python3", "lookup.py"])?.dir("tools");
/// # Ok::<(), folkmoot_core::Error>(())
/// ```
#[derive(Clone)]
pub struct CommandTool {
    spec: ToolSpec,
    schema: Arc<ArgumentSchema>,
    command: Command,
    env: Env,
    explicit: Env,
    max_result_bytes: usize,
    sandbox: Option<Sandbox>,
}

impl CommandTool {
    /// Where a result is cut unless [another length](Self::max_result_bytes) is set.
    pub const DEFAULT_MAX_RESULT_BYTES: usize = 100_000;

    /// A tool that runs `command`: a program and its arguments, which no shell reads.
    ///
    /// # Errors
    /// When the command is empty, or the spec's parameters are not the JSON Schema of an object.
    pub fn new(
        spec: ToolSpec,
        command: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        let Some(command) = Command::from_words(command) else {
            return Err(Error::Invalid(format!(
                "the `command` of tool `{}` names no program; write one such as \
                 [\"python3\", \"lookup.py\"]",
                spec.name
            )));
        };
        Ok(Self {
            schema: Arc::new(ArgumentSchema::of(&spec)?),
            spec,
            command,
            env: Env::from_process(),
            explicit: Env::empty(),
            max_result_bytes: Self::DEFAULT_MAX_RESULT_BYTES,
            sandbox: None,
        })
    }

    /// Sets the working folder. A relative path to the program, such as `./lookup`, starts there.
    #[must_use]
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { command: self.command.dir(dir), ..self }
    }

    /// Sets the environment, which is otherwise this process's. Either way the program gets it
    /// [without keys](Env::without_keys).
    #[must_use]
    pub fn env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    /// Sets a variable that the program gets even if it is a key.
    #[must_use]
    pub fn var(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { explicit: self.explicit.with(name, value), ..self }
    }

    /// Sets the length at which a result is cut. The model is told of the cut.
    #[must_use]
    pub fn max_result_bytes(self, max_result_bytes: usize) -> Self {
        Self { max_result_bytes, ..self }
    }

    /// Confines the program, which can also read its working folder. Where the system cannot do
    /// that, it does not run.
    #[must_use]
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// Checks that the program can be found. It starts nothing.
    ///
    /// # Errors
    /// When the program or the working folder is missing, or the program is not executable.
    pub fn check(&self) -> Result<(), Error> {
        match self.command(&[]).locate() {
            Ok(_) => Ok(()),
            Err(error) => {
                let hint = match &error {
                    folkmoot_process::Error::NotOnPath(name) => {
                        self.hint(&name.to_string_lossy()).unwrap_or_default()
                    }
                    _ => String::new(),
                };
                Err(Error::Invalid(format!("tool `{}` cannot run: {error}{hint}", self.spec.name)))
            }
        }
    }

    /// The two usual slips behind a name that is not on `PATH`.
    fn hint(&self, name: &str) -> Option<String> {
        if name.contains(' ') {
            return Some(" (each argument is an item of its own in `command`)".to_owned());
        }
        let beside = self.command.working_dir().join(name).is_file();
        beside.then(|| format!(" (for the file in the working folder, write `./{name}`)"))
    }

    /// The environment that it was given.
    #[doc(hidden)]
    pub fn environment(&self) -> &Env {
        &self.env
    }

    /// The program as a call would start it.
    #[doc(hidden)]
    pub fn command(&self, secrets: &[Secret]) -> Command {
        let sandbox = self.sandbox.clone().map(|it| it.with_own_files(self.command.working_dir()));
        let command = self.command.clone().sandbox(sandbox);
        command.vars(self.env.without_keys(secrets).iter()).vars(self.explicit.iter())
    }

    /// Makes a call with `command`, which is its [own](Self::command) with some change.
    #[doc(hidden)]
    pub async fn call_with(
        &self,
        command: Command,
        arguments: Value,
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        self.schema.check(&arguments)?;
        let _place = PROGRAMS.enter().await;
        let process = command.spawn(format!("{arguments}\n"))?;
        self.result(&process.output().await?, context.secrets())
    }

    fn result(&self, output: &Output, secrets: &[Secret]) -> Result<String, ToolError> {
        let stdout = redacted(String::from_utf8_lossy(&output.stdout), secrets);
        let stdout = stdout.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        if output.status.success() {
            return Ok(start_of(stdout, self.max_result_bytes));
        }
        let stderr = redacted(output.stderr.trim(), secrets);
        let said = end_of(if stderr.is_empty() { stdout } else { &stderr }, DIAGNOSTIC_BYTES);
        let advice = sandbox_advice(self.sandbox.as_ref(), &self.spec.name, &said);
        let failure = format!("The command failed ({}).\n{said}\n{advice}", output.status);
        Err(ToolError::new(failure.trim_end()))
    }
}

#[async_trait]
impl Tool for CommandTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        self.call_with(self.command(context.secrets()), arguments, context).await
    }
}

impl fmt::Debug for CommandTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandTool")
            .field("name", &self.spec.name)
            .field("command", &self.command)
            .finish_non_exhaustive()
    }
}

fn start_of(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let kept = &text[..text.floor_char_boundary(max_bytes)];
    let (shown, all) = (grouped(kept.len() as u64), grouped(text.len() as u64));
    format!("{kept}\n[The output was cut: these are the first {shown} of {all} bytes.]")
}

fn end_of(text: &str, max_bytes: usize) -> String {
    match text.ceil_char_boundary(text.len().saturating_sub(max_bytes)) {
        0 => text.to_owned(),
        start => format!("…{}", &text[start..]),
    }
}
