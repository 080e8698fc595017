//! A child that leads a process group.

use std::process::ExitStatus;
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

pub(crate) struct Group {
    leader: Child,
    /// Taken when the group is killed, since the system may then give the number to another.
    id: Option<Pid>,
}

impl Group {
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = command.process_group(0).spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { leader, id })
    }

    pub(crate) fn take_pipes(
        &mut self,
    ) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.leader.stdin.take(), self.leader.stdout.take(), self.leader.stderr.take())
    }

    /// Waits for the leader, and ends what it left running. Safe to cancel.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await?;
        if let Some(id) = self.id.take() {
            let _ = kill_process_group(id, Signal::KILL);
        }
        Ok(status)
    }

    /// A signal fails only for a process that is gone or out of reach, so failures are ignored.
    pub(crate) fn kill(&mut self) {
        let Some(id) = self.id.take() else { return };
        // Coding agents run each command in a group of its own. Every process is stopped before
        // its children are listed, so that it neither starts nor loses one unseen.
        let mut family = vec![id];
        let mut visited = 0;
        while let Some(&member) = family.get(visited) {
            signal(member, Signal::STOP);
            family.extend(children(member));
            visited += 1;
        }
        family.into_iter().rev().for_each(|member| signal(member, Signal::KILL));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Signals a process, and the group that it leads if there is one.
fn signal(process: Pid, signal: Signal) {
    let _ = kill_process_group(process, signal);
    let _ = kill_process(process, signal);
}

/// The children of `parent` where Linux's `/proc` lists them, and none elsewhere. These files are
/// in the kernel's memory, so reading them does not block.
fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_pid()));
    let threads = threads.into_iter().flatten().flatten();
    let lists: Vec<String> =
        threads.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    let ids = lists.iter().flat_map(|list| list.split_whitespace());
    ids.filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}
