//! All that differs from one program to the next.

mod claude;
mod codex;
mod gemini;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::{fs, io};

use folkmoot_core::Request;
use folkmoot_process::Command;
use serde_json::Value;

pub(crate) use self::claude::CLAUDE;
pub(crate) use self::codex::CODEX;
pub(crate) use self::gemini::GEMINI;
use crate::CodingCli;
use crate::failure::Failure;
use crate::progress::Progress;

pub(crate) struct Dialect {
    pub(crate) command: &'static str,
    /// Its npm package.
    pub(crate) package: &'static str,
    pub(crate) login_args: &'static [&'static str],
    pub(crate) key_variable: &'static str,
    /// The provider whose models it asks, and the variable that gives it another address for that.
    pub(crate) provider: &'static str,
    pub(crate) base_url_variable: Option<&'static str>,
    /// Its own settings that are passed on from the environment.
    pub(crate) own_variables: &'static [&'static str],
    /// The variables that sign it in another way, each with the prefixes of those that go with it.
    pub(crate) other_logins: &'static [(&'static str, &'static [&'static str])],
    /// What to know before signing in with a login.
    pub(crate) login_note: &'static str,
    /// The output limit of an agent that sets none, where the usual one is too low.
    pub(crate) default_output_tokens: Option<u64>,
    /// The variable that moves its home, which is otherwise `home_name` in the user's.
    pub(crate) home_variable: &'static str,
    pub(crate) home_name: &'static str,
    /// Whether `home_variable` names the folder above its home.
    pub(crate) home_is_nested: bool,
    pub(crate) has_login: fn(home: &Path) -> bool,
    pub(crate) meters_own_cost: bool,
    /// Whether the usage that it reports includes the earlier runs of the conversation.
    pub(crate) reports_running_total: bool,
    /// Whether `launch` passes the system prompt. If not, it is part of the prompt.
    pub(crate) takes_system_prompt: bool,
    pub(crate) max_prompt_bytes: usize,
    /// What it says when the conversation to resume is not there.
    pub(crate) gone_phrases: &'static [&'static str],
    pub(crate) launch: fn(Command, &Turn<'_>) -> Launch,
    pub(crate) reader: fn() -> Box<dyn Reader>,
}

/// What one run is to do.
pub(crate) struct Turn<'a> {
    pub(crate) cli: &'a CodingCli,
    pub(crate) request: &'a Request<'a>,
    pub(crate) prompt: &'a str,
    /// The conversation to resume.
    pub(crate) resume: Option<&'a str>,
}

/// How a program is started for a [`Turn`].
pub(crate) struct Launch {
    pub(crate) command: Command,
    pub(crate) stdin: String,
    pub(crate) file: Option<FileArgument>,
}

/// Text that is passed as a flag and the path of a temporary file.
pub(crate) struct FileArgument {
    pub(crate) flag: &'static str,
    pub(crate) suffix: &'static str,
    pub(crate) text: String,
}

impl FileArgument {
    /// A file that only the user can read, removed on drop.
    pub(crate) fn write(&self) -> io::Result<tempfile::TempPath> {
        let file = tempfile::Builder::new().prefix("folkmoot-").suffix(self.suffix).tempfile()?;
        let path = file.into_temp_path();
        fs::write(&path, &self.text)?;
        Ok(path)
    }
}

/// Follows the events of one run. Those that it does not know are skipped.
pub(crate) trait Reader: Send {
    fn read(&mut self, event: &Value, progress: &mut Progress<'_>);

    /// Adds what the exit code says about a failure.
    fn explain(&self, _exit_code: i32, _failure: &mut Failure) {}
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn mentions(file: &Path, word: &str) -> bool {
    fs::read_to_string(file).is_ok_and(|content| content.contains(word))
}
