//! Telling from a program's words that the sandbox refused it, and which setting would allow it.
//!
//! The kernel does not tell us what it refused, so this is a guess, and is worded as one.

use super::Sandbox;
use super::mounts::pinned;

const CANNOT_WRITE: &[&str] = &["read-only file system", "erofs", "device or resource busy"];
const CANNOT_CONNECT: &[&str] = &[
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "failed to lookup address",
    "connection refused",
    "failed to connect",
    "couldn't connect",
    "operation not permitted",
    "econnrefused",
    "enetunreach",
    "enotfound",
    "eai_again",
];
const CANNOT_FIND: &[&str] = &[
    "no such file",
    "not found",
    "enoent",
    "cannot open",
    "can't open",
    "directory nonexistent",
    "can't cd",
];

impl Sandbox {
    /// One sentence for each kind of refusal that `output` seems to tell of.
    #[doc(hidden)]
    pub fn advice(&self, output: &str) -> Vec<String> {
        let lines: Vec<String> = output.lines().map(str::to_lowercase).collect();
        let says = |line: &String, phrases: &[&str]| phrases.iter().any(|it| line.contains(it));
        let root = pinned(&self.root).to_string_lossy().to_lowercase();
        let hidden = self.hidden_folders().into_iter().chain(["/tmp".into()]);
        let hidden: Vec<_> =
            hidden.map(|dir| format!("{}/", dir.display()).to_lowercase()).collect();
        let is_out_of_sight = |line: &String| {
            let elsewhere = line.replace(&root, "");
            line.ends_with(": not found")
                || line.ends_with("command not found")
                || says(line, CANNOT_FIND)
                    && (line.contains("../") || hidden.iter().any(|dir| elsewhere.contains(dir)))
        };
        let (write, read, network) = self.setting_names();

        let mut advice = Vec::new();
        let refused_writes: Vec<_> = lines.iter().filter(|line| says(line, CANNOT_WRITE)).collect();
        if refused_writes.iter().any(|line| line.contains(".git")) && self.writes_root {
            advice.push("The sandbox keeps git's hooks and settings from being changed, and no setting allows that.".to_owned());
        } else if !refused_writes.is_empty() {
            let place = if self.writes_root { "the project's folder and /tmp" } else { "/tmp" };
            advice.push(format!("The sandbox lets a command write only to {place}. The user can allow another path with {write}."));
        }
        if !self.has_network && lines.iter().any(|line| says(line, CANNOT_CONNECT)) {
            advice.push(format!("The sandbox has no network or Unix sockets. The user can allow them with {network}."));
        }
        if lines.iter().any(is_out_of_sight) {
            advice.push(format!(
                "The sandbox hides home folders and the system's /tmp. If what is missing is there, \
                 the user can allow it with {read}."
            ));
        }
        advice
    }

    /// The settings that allow writing, reading and the network, as the user would type them.
    fn setting_names(&self) -> (&'static str, &'static str, &'static str) {
        match self.names_flags {
            true => ("`--sandbox-write PATH`", "`--sandbox-read PATH`", "`--sandbox-network`"),
            false => (
                "`sandbox_write = [\"PATH\"]`",
                "`sandbox_read = [\"PATH\"]`",
                "`sandbox_network = true`",
            ),
        }
    }
}
