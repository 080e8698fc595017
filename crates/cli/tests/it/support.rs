//! Running the command as a user would, with a cleared environment and a scratch home.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

/// A scratch folder to work in, with the home inside it.
pub(crate) struct Sandbox {
    dir: TempDir,
    command: PathBuf,
    variables: Vec<(String, String)>,
}

/// What a finished command left.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let command = env!("CARGO_BIN_EXE_folkmoot").into();
        Self { dir: tempfile::tempdir().unwrap(), command, variables: Vec::new() }
    }

    /// Runs another build of the command.
    pub(crate) fn with_command(self, command: impl Into<PathBuf>) -> Self {
        Self { command: command.into(), ..self }
    }

    /// A sandbox in which `lab/…` is `server`, and the default model.
    pub(crate) fn on(server: &FakeServer) -> Self {
        let sandbox = Self::new().var("FOLKMOOT_MODEL", "lab/m");
        sandbox
            .write("home/config.toml", format!("[providers.lab]\nbase_url = '{}'", server.url()));
        sandbox
    }

    pub(crate) fn var(mut self, name: &str, value: impl Into<String>) -> Self {
        self.variables.push((name.to_owned(), value.into()));
        self
    }

    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
        self
    }

    /// A file's text; empty if it is not there.
    pub(crate) fn read(&self, relative: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    /// `program` in the sandbox, with no input and its output captured.
    pub(crate) fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.dir.path())
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.path("home"))
            .env("FOLKMOOT_HOME", self.path("home"))
            .env("HF_HUB_OFFLINE", "1")
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.command);
        command.args(args);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Runs a line of `sh`, in which `folkmoot` is the command.
    pub(crate) fn shell(&self, line: &str) -> Ran {
        let line = format!("folkmoot() {{ \"$0\" \"$@\"; }}; {line}");
        self.program("sh").args(["-c", &line]).arg(&self.command).output().unwrap().into()
    }

    /// Starts the command in the background.
    pub(crate) fn spawn(&self, args: &[&str]) -> Running {
        self.start(self.command(args).stdout(Stdio::null()))
    }

    /// Starts a program in the background, and waits for the first line that it prints.
    pub(crate) fn spawn_and_read_line(&self, command: &mut Command) -> (Running, String) {
        let (mut running, mut line) = (self.start(command), String::new());
        BufReader::new(running.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "{}", running.stderr());
        (running, line.trim().to_owned())
    }

    fn start(&self, command: &mut Command) -> Running {
        let log = NamedTempFile::new_in(self.dir.path()).unwrap();
        Running { child: command.stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    /// Whether the process `pid` is gone, or is a zombie.
    pub(crate) fn has_ended(&self, pid: &str) -> bool {
        let state = self.program("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap();
        matches!(state.stdout.trim_ascii(), [] | [b'Z', ..])
    }

    /// Checks that the parser takes `arguments`, which are written as for a shell.
    #[track_caller]
    pub(crate) fn assert_parses(&self, arguments: &str) {
        let own = [" -- ", " #", " > ", " | ", " &"]
            .iter()
            .fold(arguments, |it, end| it.split(end).next().unwrap());
        let line = format!("\"$0\" {own} --help");
        let output =
            self.program("sh").args(["-c", &line, env!("CARGO_BIN_EXE_folkmoot")]).output();
        Ran::from(output.unwrap()).exits(0).prints("Usage:");
    }

    /// Runs with `--json`, checks the exit code, and gives the object.
    #[track_caller]
    pub(crate) fn json(&self, args: &[&str], code: i32) -> Value {
        self.run(&[args, &["--json"]].concat()).exits(code).json()
    }
}

/// A command in the background. Dropping it is a `kill -9`.
pub(crate) struct Running {
    child: Child,
    log: NamedTempFile,
}

impl Running {
    /// Sends a signal, such as `STOP`.
    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Sends Ctrl-C, and waits for the end.
    pub(crate) fn interrupt(self) -> Ran {
        self.signal("INT");
        self.wait()
    }

    pub(crate) fn wait(mut self) -> Ran {
        let code = self.child.wait().unwrap().code();
        Ran { code, stdout: String::new(), stderr: self.stderr() }
    }

    pub(crate) fn stderr(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap_or_default()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("in the background: {}", self.stderr());
        }
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}: {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}: {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// A model that makes the call that the request spells out, and repeats its result.
pub(crate) fn obedient(request: &FakeRequest) -> Answer {
    match (request.after_tool, request.last_user_text.split_once(' ')) {
        (false, Some((tool, arguments))) => {
            Answer::call(tool, serde_json::from_str::<Value>(arguments).unwrap())
        }
        _ => Answer::text(request.tool_results.last().unwrap()),
    }
}

/// A file of the checkout.
pub(crate) fn checkout(relative: &str) -> String {
    format!("{}/../../{relative}", env!("CARGO_MANIFEST_DIR"))
}

/// Waits until `condition` holds, for at most two minutes.
#[track_caller]
pub(crate) fn wait_until(condition: impl Fn() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 120, "it never happened");
        std::thread::sleep(std::time::Duration::from_micros(200));
    }
}
