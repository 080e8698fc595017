//! The command line that has bubblewrap confine a program.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process;

use command_fds::{CommandFdExt, FdMapping};
use rustix::fs::{MemfdFlags, memfd_create};

use super::mounts::{Access, pinned};
use super::tunnel::TUNNEL_FD;
use super::{Cleanup, Sandbox, Tunnel, filter};
use crate::Error;

const FILTER_FD: i32 = 3;
const SYSTEM_PATH: &str = "/usr/bin:/usr/local/bin:/bin";

/// A command that runs `program` in `sandbox`, and takes that program's arguments next.
pub(crate) fn confine(
    sandbox: &Sandbox,
    (program, dir, path): (&Path, &Path, Option<&OsStr>),
    tunnel: Option<&Tunnel>,
    is_attached: bool,
) -> Result<(process::Command, Cleanup), Error> {
    let tunnel = tunnel.filter(|_| is_attached || !sandbox.has_network);
    let mut sandbox = sandbox.clone().with_own_files(program);
    sandbox.own_files.extend(tunnel.map(|it| it.helper().to_owned()));
    let (mounts, cleanup) = sandbox.mounts();

    let bubblewrap = locate(&sandbox, path)?;
    let mut command =
        process::Command::new(if is_attached { Path::new("/bin/sh") } else { &bubblewrap });
    if is_attached {
        // The terminal signals bubblewrap too, whose end would kill a program that means to go on.
        command.args(["-c", "trap '' INT QUIT; exec \"$@\"", "sh"]).arg(&bubblewrap);
    } else {
        command.arg("--new-session");
    }
    command.args(["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]);
    command.args(sandbox.has_network.then_some("--share-net"));
    command.args(["--ro-bind", "/", "/"]);
    let (whole_system, mounts): (Vec<_>, Vec<_>) =
        mounts.iter().partition(|(it, _)| it.parent().is_none());
    if whole_system.iter().any(|(_, access)| *access == Access::Write) {
        command.args(["--bind", "/", "/"]);
    }
    command.args(["--dev", "/dev", "--proc", "/proc"]);
    for (path, access) in &mounts {
        match access {
            Access::Hidden | Access::Temporary => command.arg("--tmpfs").arg(path),
            Access::Write => command.arg("--bind").args([path, path]),
            _ => command.arg("--ro-bind").args([path, path]),
        };
    }
    let (dir, is_shown) = (pinned(dir), |path: &Path| {
        let innermost = mounts.iter().rfind(|(mount, _)| path.starts_with(mount));
        innermost.is_none_or(|(_, access)| !matches!(access, Access::Hidden | Access::Temporary))
    });
    if !is_shown(&dir) {
        command.arg("--dir").arg(&dir);
    }
    // A program such as the Python of a virtual environment goes by the link that it was started as.
    let folder = program.parent().map(pinned).unwrap_or_default();
    let started_as = folder.join(program.file_name().unwrap_or_default());
    if started_as.is_symlink() && !is_shown(&started_as) {
        command.arg("--symlink").args([&pinned(program), &started_as]);
    }
    for (path, _) in mounts.iter().filter(|(_, access)| *access == Access::Hidden) {
        command.arg("--remount-ro").arg(path);
    }
    command.args(["--setenv", "TMPDIR", "/tmp", "--chdir"]).arg(&dir);
    command.args(["--seccomp", &FILTER_FD.to_string(), "--"]);

    let unusable = |cause: &dyn std::fmt::Display| Error::NoSandbox(cause.to_string());
    let filter = filter::compiled(sandbox.has_network).map_err(|cause| unusable(&cause))?;
    let parent_fd = in_memory(&filter).map_err(|cause| unusable(&cause))?.into();
    let mut passed = vec![FdMapping { parent_fd, child_fd: FILTER_FD }];
    if let Some(tunnel) = tunnel {
        let parent_fd = tunnel.inner_end().map_err(|cause| unusable(&cause))?;
        passed.push(FdMapping { parent_fd, child_fd: TUNNEL_FD });
        command.arg(pinned(tunnel.helper())).args(tunnel.helper_arguments(sandbox.has_network));
    }
    command.fd_mappings(passed).map_err(|cause| unusable(&cause))?.arg(started_as);
    Ok((command, cleanup))
}

/// The first `bwrap` that no confined program can have put there.
fn locate(sandbox: &Sandbox, path: Option<&OsStr>) -> Result<PathBuf, Error> {
    let writable = sandbox.writable_paths();
    let is_trusted = |file: &PathBuf| {
        file.is_absolute()
            && !writable.iter().any(|dir| pinned(file).starts_with(dir) || file.starts_with(dir))
    };
    let on = |path: &OsStr| {
        which::which_in_global("bwrap", Some(path)).into_iter().flatten().collect::<Vec<_>>()
    };
    let own = path.map(on).into_iter().flatten().filter(is_trusted);
    own.chain(on(SYSTEM_PATH.as_ref())).next().ok_or_else(|| {
        Error::NoSandbox(
            "`bwrap` is not on PATH. Install bubblewrap, as with `apt install bubblewrap` or `dnf \
             install bubblewrap`"
                .to_owned(),
        )
    })
}

fn in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("filter", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind().map(|()| file)
}
