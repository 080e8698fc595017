//! An external command as a hook.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;

use folkmoot_core::hook::{Decision, HookError, HookSpec, Occasion, Phase, Subject};
use folkmoot_core::text::excerpt;
use folkmoot_core::{Env, Error, Hook, Secret, async_trait};
use folkmoot_process::{Command, Output, Queue};
use serde_json::{Map, Value};

const OUTPUT_LIMIT: usize = 1 << 20;
const DIAGNOSTIC_BYTES: usize = 2_000;

/// Apart from the queue of tools, since a hook would time out behind a long command.
static PROGRAMS: LazyLock<Queue> = LazyLock::new(|| Queue::with_share(25));

/// Where in an agent's work a [`CommandHook`] runs. It is written in `snake_case`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Point {
    /// Before the agent's first turn.
    BeforeStart,
    /// Once the agent has started.
    AfterStart,
    /// Before a message reaches or leaves the agent.
    BeforeMessage,
    /// After a message has reached or left the agent.
    AfterMessage,
    /// Before a tool runs.
    BeforeTool,
    /// After a tool has run.
    AfterTool,
}

impl Point {
    /// Every point.
    pub const ALL: &[Self] = &[
        Self::BeforeStart,
        Self::AfterStart,
        Self::BeforeMessage,
        Self::AfterMessage,
        Self::BeforeTool,
        Self::AfterTool,
    ];

    fn of(occasion: &Occasion<'_>) -> Option<Self> {
        let (before, after) = match occasion.subject {
            Subject::Start => (Self::BeforeStart, Self::AfterStart),
            Subject::Message(_) => (Self::BeforeMessage, Self::AfterMessage),
            Subject::Tool(_) => (Self::BeforeTool, Self::AfterTool),
            _ => return None,
        };
        Some(if occasion.phase == Phase::Before { before } else { after })
    }

    fn name(self) -> &'static str {
        match self {
            Self::BeforeStart => "before_start",
            Self::AfterStart => "after_start",
            Self::BeforeMessage => "before_message",
            Self::AfterMessage => "after_message",
            Self::BeforeTool => "before_tool",
            Self::AfterTool => "after_tool",
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Point {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        folkmoot_core::text::choose(typed, "hook point", Self::ALL, Self::name)
    }
}

/// A hook that runs a program.
///
/// The program reads the [`Occasion`] on stdin, as one line of JSON. More fields may be added.
///
/// ```json
/// {"agent":"a","phase":"before","on":"start"}
/// {"agent":"a","phase":"before","on":"message","direction":"input","text":"Hello","recipient":null,"agents":[],"hops":0,"in_roundtable":false}
/// {"agent":"a","phase":"before","on":"tool","call":{"id":"k1","name":"shell","arguments":"{\"command\":\"ls\"}"},"safe_to_repeat":false,"result":null,"read_only":false}
/// ```
///
/// It exits with 0, and prints either nothing, which passes, or a [`Decision`]. `verdict` is
/// `pass`, `flag`, `block`, `halt` or `ask`; `reason` and `class` may be left out.
///
/// ```json
/// {"verdict":"block","reason":"no releases on a Friday"}
/// ```
///
/// Any other output or exit status is a failure, which carries the last 2,000 bytes of stderr. So
/// is more than 1 MiB of output. What the program started ends with it, also at the time-out.
///
/// ```
/// use folkmoot_core::hook::HookSpec;
/// use folkmoot_hooks::{CommandHook, Point};
///
/// let policy = CommandHook::new(HookSpec::new("policy"), ["python3", "policy.py"])?
///     .on([Point::BeforeTool]);
/// # Ok::<(), folkmoot_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct CommandHook {
    spec: HookSpec,
    command: Command,
    env: Env,
    points: Vec<Point>,
}

impl CommandHook {
    /// A hook that runs `command` at every point: a program and its arguments, which no shell
    /// reads.
    ///
    /// # Errors
    /// When the command is empty.
    pub fn new(
        spec: HookSpec,
        command: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        let Some(command) = Command::from_words(command) else {
            return Err(Error::Invalid(format!(
                "the `command` of hook `{}` names no program; write one such as \
                 [\"python3\", \"policy.py\"]",
                spec.name
            )));
        };
        let command = command.output_limit(OUTPUT_LIMIT);
        Ok(Self { spec, command, env: Env::from_process(), points: Point::ALL.to_vec() })
    }

    /// Sets the working folder. A relative path to the program, such as `./policy`, starts there.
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

    /// Runs the program at these points only.
    #[must_use]
    pub fn on(self, points: impl IntoIterator<Item = Point>) -> Self {
        Self { points: points.into_iter().collect(), ..self }
    }

    /// Checks that the program can be found. It starts nothing.
    ///
    /// # Errors
    /// When the program or the working folder is missing, or the program is not executable.
    pub fn check_program(&self) -> Result<(), Error> {
        self.command(&[]).locate().map(drop).map_err(|error| {
            Error::Invalid(format!("hook `{}` cannot run: {error}", self.spec.name))
        })
    }

    fn command(&self, secrets: &[Secret]) -> Command {
        self.command.clone().vars(self.env.without_keys(secrets).iter())
    }
}

#[async_trait]
impl Hook for CommandHook {
    fn spec(&self) -> HookSpec {
        self.spec.clone()
    }

    fn applies_to(&self, occasion: &Occasion<'_>) -> bool {
        Point::of(occasion).is_some_and(|point| self.points.contains(&point))
    }

    async fn check(&self, occasion: &Occasion<'_>) -> Result<Decision, HookError> {
        let input = serde_json::to_string(occasion)? + "\n";
        let _place = PROGRAMS.enter().await;
        let output = self.command(occasion.secrets).spawn(input)?.output().await?;
        decision(&output, occasion.secrets).map_err(HookError::new)
    }
}

fn decision(output: &Output, secrets: &[Secret]) -> Result<Decision, String> {
    let redacted = |text: &str| {
        Secret::redact_all(text.trim_start_matches('\u{feff}').trim(), secrets).into_owned()
    };
    let stdout = redacted(&String::from_utf8_lossy(&output.stdout));
    let problem = if !output.status.success() {
        format!("the command failed ({})", output.status)
    } else if stdout.is_empty() {
        return Ok(Decision::pass());
    } else {
        match parse(&stdout) {
            Ok(decision) => return Ok(decision),
            Err(error) => format!(
                "the command printed `{}`, which is not a decision ({}); print nothing, or JSON \
                 such as {{\"verdict\":\"block\",\"reason\":\"why\"}}",
                excerpt(&stdout, 200),
                excerpt(&error.to_string(), 200),
            ),
        }
    };
    let stderr = redacted(&output.stderr);
    let start = stderr.ceil_char_boundary(stderr.len().saturating_sub(DIAGNOSTIC_BYTES));
    Err(if stderr.is_empty() { problem } else { format!("{problem}: {}", &stderr[start..]) })
}

fn parse(json: &str) -> serde_json::Result<Decision> {
    let mut fields: Map<String, Value> = serde_json::from_str(json)?;
    fields.retain(|_, value| !value.is_null());
    if let Some(Value::String(verdict)) = fields.get_mut("verdict") {
        verdict.make_ascii_lowercase();
    }
    serde_json::from_value(fields.into())
}
