//! Whether a program can run, and what to do if it cannot.

use std::path::{Path, PathBuf};

use folkmoot_core::{ModelError, Secret};
use folkmoot_process::{Command, Error};

use crate::cli::anchored;
use crate::{Auth, CodingCli, environment};

const OUTPUT_LIMIT: usize = 64 << 20;

impl CodingCli {
    /// Checks that the program is installed, and that its key is set or a login is stored. It
    /// starts nothing and sends nothing, so it cannot tell whether the key or login is still good.
    ///
    /// # Errors
    /// With the command that installs the program or signs it in.
    pub fn check(&self) -> Result<(), ModelError> {
        let _ = self.command(None)?;
        if self.auth == Auth::OAuth && !self.has_login() && self.other_login().is_empty() {
            let message = format!("`{}` is not signed in; {}", self.program, self.sign_in_advice());
            return Err(ModelError::setup(message));
        }
        Ok(())
    }

    /// The command that signs the program in, for a POSIX shell or, on Windows, for PowerShell.
    pub fn login_command(&self) -> String {
        let dialect = self.program.dialect();
        let program = match &self.executable {
            Some(path) if cfg!(windows) => format!("& {}", quoted(path)),
            Some(path) => quoted(path),
            None => dialect.command.to_owned(),
        };
        let command = [&[program.as_str()], dialect.login_args].concat().join(" ");
        let variable = dialect.home_variable;
        match self.chosen_home() {
            Some(dir) if cfg!(windows) => format!("$env:{variable} = {}; {command}", quoted(&dir)),
            Some(dir) => format!("{variable}={} {command}", quoted(&dir)),
            None => command,
        }
    }

    /// The program, found, with its folder and environment and no arguments yet.
    /// A request's `workdir` goes before the one that was set.
    pub(crate) fn command(&self, workdir: Option<&Path>) -> Result<Command, ModelError> {
        let dialect = self.program.dialect();
        let key = self.key();
        let without_keys = self.env.without_keys(key.as_slice());
        let command = Command::new(self.executable.clone().unwrap_or(dialect.command.into()))
            .dir(workdir.unwrap_or(&self.workdir))
            .output_limit(OUTPUT_LIMIT)
            .vars(environment::inherited(&without_keys, dialect.own_variables))
            .vars(self.chosen_home().map(|dir| (dialect.home_variable, dir)))
            .vars(key.as_ref().map(|key| (dialect.key_variable, key.expose())))
            .vars(self.other_login())
            .vars(self.explicit.iter());
        command.locate().map_err(|error| self.start_error(&error))?;
        match &self.auth {
            Auth::ApiKey { variable } if key.is_none() => Err(ModelError::setup(format!(
                "`{}` has no key: {} is not set; set it, or sign in with a login (`oauth`) instead",
                self.program,
                described(variable)
            ))),
            _ => Ok(command),
        }
    }

    pub(crate) fn start_error(&self, error: &Error) -> ModelError {
        let install = format!("npm install -g {}", self.program.dialect().package);
        ModelError::setup(match error {
            Error::NotOnPath(name) => {
                format!("`{}` was not found on PATH; install it with `{install}`", name.display())
            }
            Error::NoSuchFile(_) => format!("{error}, or install it with `{install}`"),
            _ => format!("`{}` cannot run: {error}", self.program),
        })
    }

    pub(crate) fn key(&self) -> Option<Secret> {
        match &self.auth {
            Auth::ApiKey { variable } => self.env.get(variable).map(Secret::new),
            Auth::OAuth => None,
        }
    }

    fn has_login(&self) -> bool {
        self.home().is_some_and(|home| (self.program.dialect().has_login)(&home))
    }

    /// The variables by which a gateway, a cloud or a token signs the program in. A key, and a login
    /// in a folder of its own, say who it is to be, and go before these.
    pub(crate) fn other_login(&self) -> Vec<(&str, &str)> {
        if self.auth != Auth::OAuth || (self.config_dir.is_some() && self.has_login()) {
            return Vec::new();
        }
        let ways = self.program.dialect().other_logins.iter();
        let ways: Vec<_> = ways.filter(|(switch, _)| self.env.get(switch).is_some()).collect();
        let is_needed = |name: &str| {
            ways.iter()
                .any(|(switch, more)| name == *switch || more.iter().any(|it| name.starts_with(it)))
        };
        self.env.iter().filter(|(name, _)| is_needed(name)).collect()
    }

    pub(crate) fn sign_in_advice(&self) -> String {
        match &self.auth {
            Auth::ApiKey { variable } => format!("check the key in {}", described(variable)),
            Auth::OAuth => format!(
                "sign in with `{}`{}",
                self.login_command(),
                self.program.dialect().login_note
            ),
        }
    }

    /// The folder in which the program keeps its login and conversations.
    pub(crate) fn home(&self) -> Option<PathBuf> {
        let dialect = self.program.dialect();
        match self.chosen_home() {
            Some(dir) if dialect.home_is_nested => Some(dir.join(dialect.home_name)),
            Some(dir) => Some(dir),
            None => {
                let user = self.env.get(if cfg!(windows) { "USERPROFILE" } else { "HOME" })?;
                Some(Path::new(user).join(dialect.home_name))
            }
        }
    }

    fn chosen_home(&self) -> Option<PathBuf> {
        let inherited = || self.env.get(self.program.dialect().home_variable);
        self.config_dir.clone().or_else(|| inherited().map(|dir| anchored(dir.into())))
    }
}

/// People paste a key where its variable's name belongs, so only a likely name is shown.
fn described(variable: &str) -> String {
    let is_plain = variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let has_case = |test: fn(&u8) -> bool| variable.as_bytes().iter().any(test);
    if is_plain && !(has_case(u8::is_ascii_lowercase) && has_case(u8::is_ascii_uppercase)) {
        format!("the variable {variable}")
    } else {
        "the key variable (whose name looks like a key itself)".to_owned()
    }
}

fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    if cfg!(windows) {
        format!("'{}'", text.replace('\'', "''"))
    } else if is_plain {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
