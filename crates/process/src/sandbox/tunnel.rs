//! Letting a confined program reach one port of this process, and nothing else.
//!
//! A helper runs inside the sandbox first. It listens on the port there, hands that socket out,
//! and then becomes the program. No bytes are relayed, and the program has no other way out.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal};
use tokio::io::Interest;

pub(super) const TUNNEL_FD: i32 = 4;
/// The port of a program that has the whole network, and so needs none.
const NO_PORT: u16 = 0;

/// The side of a tunnel that a [`Command`](crate::Command) takes into its sandbox.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Tunnel {
    helper: PathBuf,
    port: u16,
    inner_end: Arc<UnixStream>,
}

/// The side of a tunnel that stays outside.
#[doc(hidden)]
#[derive(Debug)]
pub struct TunnelEnd(UnixStream);

/// What the helper hands out.
#[doc(hidden)]
#[derive(Debug)]
pub struct Entrance {
    /// Where the program's connections arrive, unless it has the network.
    pub listener: Option<TcpListener>,
    /// The program.
    pub program: Signaller,
}

/// A confined program, to send signals to.
#[doc(hidden)]
#[derive(Debug)]
pub struct Signaller(OwnedFd);

impl Tunnel {
    /// The first argument with which a helper is started.
    pub const HELPER_ARGUMENT: &str = "--enter-sandbox";

    /// A tunnel to `port` on loopback. `helper` is a program that calls [`enter`](Self::enter).
    pub fn new(helper: PathBuf, port: u16) -> io::Result<(Self, TunnelEnd)> {
        let (inner, outer) = UnixStream::pair()?;
        Ok((Self { helper, port, inner_end: Arc::new(inner) }, TunnelEnd(outer)))
    }

    pub(super) fn helper(&self) -> &Path {
        &self.helper
    }

    pub(super) fn helper_arguments(&self, has_network: bool) -> [String; 2] {
        let port = if has_network { NO_PORT } else { self.port };
        [Self::HELPER_ARGUMENT.to_owned(), port.to_string()]
    }

    pub(super) fn inner_end(&self) -> io::Result<OwnedFd> {
        self.inner_end.try_clone().map(OwnedFd::from)
    }

    /// The helper's work, given its arguments after the first. It returns only if it fails.
    #[expect(unsafe_code, reason = "no safe interface takes over a descriptor or resets a signal")]
    pub fn enter(mut arguments: impl Iterator<Item = OsString>) -> io::Result<Infallible> {
        let port = arguments.next().and_then(|port| port.to_str()?.parse::<u16>().ok());
        let is_open = Path::new(&format!("/proc/self/fd/{TUNNEL_FD}")).is_symlink();
        let (Some(port), Some(program), true) = (port, arguments.next(), is_open) else {
            return Err(io::Error::other("only folkmoot itself passes this argument"));
        };
        // SAFETY: the descriptor is open, and nothing else in this process knows of it. The default
        // action of a signal runs none of our code.
        let outside = unsafe {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            libc::signal(libc::SIGQUIT, libc::SIG_DFL);
            OwnedFd::from_raw_fd(TUNNEL_FD)
        };
        let mut handed = vec![pidfd_open(getpid(), PidfdFlags::empty())?];
        if port != NO_PORT {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            // The standard library's queue of 128 would drop some of a burst of connections.
            rustix::net::listen(&listener, 4_096)?;
            handed.push(listener.into());
        }
        let borrowed: Vec<_> = handed.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&borrowed));
        sendmsg(outside, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        Err(std::process::Command::new(program).args(arguments).exec())
    }
}

impl TunnelEnd {
    /// Waits for the helper. It fails once the [`Tunnel`] is gone and no helper has used it.
    pub async fn entrance(self) -> io::Result<Entrance> {
        self.0.set_nonblocking(true)?;
        let stream = tokio::net::UnixStream::from_std(self.0)?;
        let receive = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            recvmsg(
                &stream,
                &mut [IoSliceMut::new(&mut [0])],
                &mut control,
                RecvFlags::CMSG_CLOEXEC,
            )?;
            Ok(match control.drain().next() {
                Some(RecvAncillaryMessage::ScmRights(handed)) => handed.collect(),
                _ => Vec::new(),
            })
        };
        let mut handed = stream.async_io(Interest::READABLE, receive).await?.into_iter();
        let program = Signaller(handed.next().ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(Entrance { listener: handed.next().map(TcpListener::from), program })
    }
}

impl Signaller {
    /// Sends the signal with this number. It fails only for a program that has ended.
    pub fn send(&self, signal: i32) {
        let _ = Signal::from_named_raw(signal).map(|signal| pidfd_send_signal(&self.0, signal));
    }
}
