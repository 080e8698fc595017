//! How much harm a tool call could do.

mod commands;
mod paths;
mod programs;
mod rules;
mod shell;
mod syntax;
mod word;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::str::FromStr;
use std::sync::Arc;

use folkmoot_core::hook::{
    Decision, HookError, HookSpec, Occasion, Phase, Subject, ToolUse, Verdict,
};
use folkmoot_core::text::excerpt;
use folkmoot_core::tool::Toolset;
use folkmoot_core::{Error, Hook, async_trait};

/// The classes of risk, from least to most. They are written in `kebab-case`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Risk {
    /// It changes nothing: `ls`, `git diff`, `kubectl get`.
    ReadOnly,
    /// It changes ordinary files: `cp`, `sed -i`, `git commit`.
    FileModification,
    /// It builds or tests, or changes dependencies or build files: `cargo test`, `npm install`, a
    /// write to a `Makefile`.
    BuildAffecting,
    /// It changes the machine, or something beyond it: `git push`, `kubectl apply`, `sudo`, a
    /// write to a CI workflow or to `/etc`.
    DeployAffecting,
    /// It deletes what may not come back: `rm`, `git reset --hard`, `terraform destroy`, a write
    /// inside `.git`.
    Destructive,
}

impl Risk {
    /// Every class, from least to most.
    pub const ALL: &[Self] = &[
        Self::ReadOnly,
        Self::FileModification,
        Self::BuildAffecting,
        Self::DeployAffecting,
        Self::Destructive,
    ];

    /// Reads a line of Bash or POSIX shell, without running it. Its class is the highest of all
    /// that it would run or write: in pipes, lists, loops, functions, substitutions, redirections
    /// and here-documents, and behind `sudo`, `env`, `xargs`, `find -exec`, `sh -c`, `eval` and
    /// their like.
    ///
    /// These are not understood, and count as a file modification at least:
    /// - a program or subcommand that is not known, and any script file;
    /// - code for an interpreter, such as `python -c` or `awk`;
    /// - a command's name, or a path to write to, that is computed when the line runs;
    /// - setting a variable that changes what runs, such as `PATH` or `LD_PRELOAD`;
    /// - a syntax error, and rare syntax that the parser may read otherwise than a shell;
    /// - a line of more than 128 KiB, and more than 16 commands that wrap each other.
    ///
    /// ```
    /// use folkmoot_hooks::Risk;
    ///
    /// assert_eq!(Risk::of_shell("echo 'rm -rf build' | wc -c").class(), Risk::ReadOnly);
    /// assert_eq!(Risk::of_shell("ls && sh -c 'rm -rf build'").class(), Risk::Destructive);
    /// assert!(!Risk::of_shell("$tool --run").is_understood());
    /// ```
    pub fn of_shell(line: &str) -> Assessment {
        shell::assess(line)
    }

    fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::FileModification => "file-modification",
            Self::BuildAffecting => "build-affecting",
            Self::DeployAffecting => "deploy-affecting",
            Self::Destructive => "destructive",
        }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Risk {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        folkmoot_core::text::choose(typed, "risk class", Self::ALL, Self::name)
    }
}

/// The risk of one action, and why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Assessment {
    class: Risk,
    reason: String,
    understood: bool,
}

impl Assessment {
    fn new(class: Risk, reason: String) -> Self {
        Self { class, reason, understood: true }
    }

    /// The highest class that was found.
    pub fn class(&self) -> Risk {
        self.class
    }

    /// What decided it, as a phrase on one line.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Whether all of the action was understood. If not, it may be worse than its class.
    pub fn is_understood(&self) -> bool {
        self.understood
    }

    /// Whether it is in one of the top two classes, or was not understood.
    pub fn needs_approval(&self) -> bool {
        !self.understood || self.class >= Risk::DeployAffecting
    }
}

/// Gives each tool call a [`Risk`] class, and asks for approval where it
/// [is needed](Assessment::needs_approval). It runs in every mode, `off` too.
///
/// **This is no sandbox.** It reads the text of a call and catches a model's mistakes. It does not
/// follow symbolic links, keep data from being read or sent, or know what a build script does: an
/// agent that may write files and run tests can run anything.
///
/// | tool | class |
/// |---|---|
/// | one that is [declared](Self::tool) | as declared |
/// | `read_file`, `list_files`, `search_files`, `fetch_url` | read-only |
/// | `write_file`, `edit_file` | file-modification, or higher by its `path`: a build file, a deployment, CI or system file, or one inside `.git` |
/// | `shell` | [that of its `command`](Risk::of_shell) |
/// | any other | read-only if its spec [says so](folkmoot_core::ToolSpec::read_only), else file-modification |
#[derive(Debug, Clone, Default)]
pub struct RiskHook {
    declared: BTreeMap<String, Risk>,
    sets: Vec<(Tools, Risk)>,
}

#[derive(Clone)]
struct Tools(Arc<AssertUnwindSafe<Box<dyn Toolset>>>);

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Toolset")
    }
}

impl RiskHook {
    /// A hook that knows the built-in tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares the class of all calls to a tool, even a built-in one.
    #[must_use]
    pub fn tool(mut self, name: impl Into<String>, class: Risk) -> Self {
        self.declared.insert(name.into(), class);
        self
    }

    /// Declares the class of all calls to the tools of `toolset`, also to those that it gains later.
    #[must_use]
    pub fn toolset(mut self, toolset: impl Toolset, class: Risk) -> Self {
        self.sets.push((Tools(Arc::new(AssertUnwindSafe(Box::new(toolset)))), class));
        self
    }

    fn declared(&self, name: &str) -> Option<Risk> {
        let has = |Tools(set): &Tools| set.tools().iter().any(|tool| tool.spec().name == name);
        let in_sets = self.sets.iter().filter(|(set, _)| has(set)).map(|(_, class)| class);
        in_sets.chain(self.declared.get(name)).max().copied()
    }

    fn assess(&self, tool: ToolUse<'_>) -> Assessment {
        let name = tool.call.name.as_str();
        let by_name = |class| Assessment::new(class, format!("{} is {class}", quoted(name)));
        let by_argument = |key: &str, assess: fn(&str) -> Assessment| {
            let arguments = tool.call.parsed_arguments().unwrap_or_default();
            match arguments.get(key).and_then(|value| value.as_str()) {
                Some(text) => assess(text),
                None => Assessment {
                    class: Risk::FileModification,
                    reason: format!("the call has no text for `{key}`"),
                    understood: false,
                },
            }
        };
        match (self.declared(name), name) {
            (Some(class), _) => by_name(class),
            (_, "read_file" | "list_files" | "search_files" | "fetch_url") => {
                by_name(Risk::ReadOnly)
            }
            (_, "write_file" | "edit_file") => by_argument("path", paths::writing),
            (_, "shell") => by_argument("command", Risk::of_shell),
            _ if tool.read_only => by_name(Risk::ReadOnly),
            _ => by_name(Risk::FileModification),
        }
    }
}

#[async_trait]
impl Hook for RiskHook {
    fn spec(&self) -> HookSpec {
        HookSpec::new("risk").priority(1000).always_on()
    }

    fn applies_to(&self, occasion: &Occasion<'_>) -> bool {
        matches!((occasion.phase, occasion.subject), (Phase::Before, Subject::Tool(_)))
    }

    async fn check(&self, occasion: &Occasion<'_>) -> Result<Decision, HookError> {
        let (Phase::Before, Subject::Tool(tool)) = (occasion.phase, occasion.subject) else {
            return Ok(Decision::pass());
        };
        let assessment = self.assess(tool);
        let verdict = if assessment.needs_approval() { Verdict::Ask } else { Verdict::Pass };
        Ok(Decision::new(verdict, assessment.reason).class(assessment.class.name()))
    }
}

/// A model's text, made fit for the one line that a person reads before approving.
fn quoted(text: &str) -> String {
    let shown = |c: char| match c {
        '\'' | '"' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    format!("`{}`", excerpt(text, 80).chars().map(shown).collect::<String>())
}

/// Whether `word` is in a list of words that white space separates.
fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|item| item == word)
}
