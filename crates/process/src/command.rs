//! What to run, where, and with which variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::Stdio;
use std::{fmt, io};

use crate::group::Group;
use crate::sandbox::{self, Cleanup};
use crate::{Error, Input, Process, Sandbox, Tunnel};

/// A program with its arguments. No shell reads them, and the environment starts empty.
///
/// Its `Debug` form shows the names of variables and not their values.
#[derive(Clone)]
#[must_use]
pub struct Command {
    program: PathBuf,
    args: Vec<OsString>,
    dir: PathBuf,
    vars: BTreeMap<OsString, OsString>,
    output_limit: usize,
    sandbox: Option<Sandbox>,
    tunnel: Option<Tunnel>,
}

/// A running program that shares this process's terminal, input and output. Dropping it ends it.
#[doc(hidden)]
#[derive(Debug)]
pub struct Attached {
    /// The program, or the sandbox that it is in.
    pub child: tokio::process::Child,
    _cleanup: Cleanup,
}

impl Attached {
    /// Sends it the signal with this number. Where there are no signals, that ends it.
    pub fn signal(&mut self, signal: i32) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process};
            let process = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            let _ = process
                .zip(Signal::from_named_raw(signal))
                .map(|(it, signal)| kill_process(it, signal));
        }
        #[cfg(not(unix))]
        let _ = (signal, self.child.start_kill());
    }
}

impl Command {
    /// The [output limit](Self::output_limit) unless another is set: 16 MiB.
    pub const DEFAULT_OUTPUT_LIMIT: usize = 16 << 20;

    /// A bare name is looked up on the `PATH` that the child is given. Any other relative path
    /// starts at the working folder.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            dir: PathBuf::new(),
            vars: BTreeMap::new(),
            output_limit: Self::DEFAULT_OUTPUT_LIMIT,
            sandbox: None,
            tunnel: None,
        }
    }

    /// A program followed by its arguments; `None` if there is no program, or it is blank.
    pub fn from_words(words: impl IntoIterator<Item = impl Into<String>>) -> Option<Self> {
        let mut words = words.into_iter().map(Into::<String>::into);
        let program = words.next().filter(|program| !program.trim().is_empty())?;
        Some(Self::new(program).args(words))
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets the working folder, which is otherwise this process's.
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), ..self }
    }

    /// Sets a variable.
    pub fn var(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        let mut name = name.into();
        if cfg!(windows) {
            name.make_ascii_uppercase();
        }
        self.vars.insert(name, value.into());
        self
    }

    /// Sets variables.
    pub fn vars(
        self,
        vars: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        vars.into_iter().fold(self, |command, (name, value)| command.var(name, value))
    }

    /// Sets how many bytes the program may write to stdout, and as many to stderr.
    pub fn output_limit(self, output_limit: usize) -> Self {
        Self { output_limit, ..self }
    }

    /// Confines the program. Where that cannot be done, it does not start.
    pub fn sandbox(self, sandbox: impl Into<Option<Sandbox>>) -> Self {
        Self { sandbox: sandbox.into(), ..self }
    }

    /// What confines the program.
    #[doc(hidden)]
    pub fn confinement(&self) -> Option<&Sandbox> {
        self.sandbox.as_ref()
    }

    /// Lets a confined program reach the port of `tunnel`.
    #[doc(hidden)]
    pub fn tunnel(self, tunnel: Tunnel) -> Self {
        Self { tunnel: Some(tunnel), ..self }
    }

    /// The working folder.
    pub fn working_dir(&self) -> &Path {
        // The parent of a bare file name is the empty path, which means the current folder.
        if self.dir.as_os_str().is_empty() { Path::new(".") } else { &self.dir }
    }

    /// The file that would run. It starts nothing.
    ///
    /// # Errors
    /// When the working folder or the program is missing, or the program is not executable.
    pub fn locate(&self) -> Result<PathBuf, Error> {
        let dir = self.absolute_dir()?;
        match which::which_in(&self.program, self.vars.get(OsStr::new("PATH")), &dir) {
            Ok(file) => Ok(dir.join(file)),
            Err(_) if self.program.components().count() <= 1 => {
                Err(Error::NotOnPath(self.program.clone()))
            }
            Err(_) => {
                let file: PathBuf = dir.join(&self.program).components().collect();
                Err(if file.exists() {
                    Error::NotExecutable(file)
                } else {
                    Error::NoSuchFile(file)
                })
            }
        }
    }

    /// Starts the program. Its stdin is fed `input` while its output is read, and then closed.
    ///
    /// # Errors
    /// As for [`locate`](Self::locate), and when the system cannot start the program.
    ///
    /// # Panics
    /// Outside a Tokio runtime that has I/O enabled.
    pub fn spawn(&self, input: impl Into<Vec<u8>>) -> Result<Process, Error> {
        Ok(Process::new(self.start()?, input.into(), self.output_limit))
    }

    /// Starts a program to talk to: its stdin stays open until the [`Input`] is dropped. The
    /// output limit is then on what is waiting to be taken from stdout, which bounds a line.
    ///
    /// # Errors
    /// As for [`spawn`](Self::spawn).
    ///
    /// # Panics
    /// Outside a Tokio runtime that has I/O enabled.
    pub fn spawn_interactive(&self) -> Result<(Process, Input), Error> {
        Ok(Process::interactive(self.start()?, self.output_limit))
    }

    /// Starts the program on this process's own input and output.
    #[doc(hidden)]
    pub fn spawn_attached(&self) -> Result<Attached, Error> {
        let (command, _cleanup) = self.prepare(true)?;
        let child = tokio::process::Command::from(command).kill_on_drop(true).spawn();
        Ok(Attached { child: child.map_err(|cause| self.not_started(cause))?, _cleanup })
    }

    fn start(&self) -> Result<(Group, Cleanup), Error> {
        let (mut command, cleanup) = self.prepare(false)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok((Group::spawn(command.into()).map_err(|cause| self.not_started(cause))?, cleanup))
    }

    pub(crate) fn prepare(
        &self,
        is_attached: bool,
    ) -> Result<(std::process::Command, Cleanup), Error> {
        let (program, dir) = (self.locate()?, self.absolute_dir()?);
        let path = self.vars.get(OsStr::new("PATH")).map(OsString::as_os_str);
        let (mut command, cleanup) = match &self.sandbox {
            Some(it) => {
                sandbox::confine(it, (&program, &dir, path), self.tunnel.as_ref(), is_attached)?
            }
            None => (std::process::Command::new(&program), Cleanup::default()),
        };
        command.args(&self.args).current_dir(dir).env_clear().envs(&self.vars);
        Ok((command, cleanup))
    }

    fn not_started(&self, cause: io::Error) -> Error {
        let program = self.locate().unwrap_or_else(|_| self.program.clone());
        match cause.kind() {
            io::ErrorKind::NotFound => Error::NoInterpreter(program),
            _ => Error::Start { program, cause },
        }
    }

    fn absolute_dir(&self) -> Result<PathBuf, Error> {
        let dir = self.working_dir();
        let found = path::absolute(dir).ok().filter(|dir| dir.is_dir());
        found.ok_or_else(|| Error::NoSuchFolder(dir.to_owned()))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("program", &self.program)
            .field("dir", &self.dir)
            .field("vars", &self.vars.keys())
            .finish_non_exhaustive()
    }
}
