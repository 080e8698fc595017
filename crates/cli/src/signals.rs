//! Ctrl-C, a terminal that closes, and requests to terminate.

use folkmoot::journal::StopRequest;
use tokio::sync::mpsc;

use crate::exit::Exit;

/// Resolves at the first Ctrl-C or request to terminate. A second one exits at once.
pub(crate) fn interruption() -> impl Future<Output = ()> {
    let request = stop_request();
    async {
        request.await;
    }
}

/// The same, with how runs should stop: Ctrl-C cancels them, and a request to terminate drains them.
pub(crate) fn stop_request() -> impl Future<Output = StopRequest> {
    let mut signals = Signals::listen();
    async {
        let signal = signals.next().await;
        tokio::spawn(async move {
            signals.next().await;
            std::process::exit(Exit::Cancelled.code().into());
        });
        if signal == Signal::Interrupt { StopRequest::Cancel } else { StopRequest::Drain }
    }
}

/// The numbers of the signals that are meant for a program which shares our terminal. Those of the
/// terminal's keys reach it directly, and must not come twice.
#[cfg(unix)]
pub(crate) fn to_pass_on() -> mpsc::Receiver<i32> {
    let is_in_foreground = || {
        let group =
            std::fs::File::open("/dev/tty").ok().and_then(|it| rustix::termios::tcgetpgrp(it).ok());
        group == Some(rustix::process::getpgrp())
    };
    let (sender, receiver) = mpsc::channel(16);
    let others = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];
    for number in others.into_iter().chain((!is_hangup_ignored()).then_some(libc::SIGHUP)) {
        let (Ok(mut signal), sender) = (tokio::signal::unix::signal(number.into()), sender.clone())
        else {
            continue;
        };
        tokio::spawn(async move {
            while signal.recv().await.is_some() {
                if !(matches!(number, libc::SIGINT | libc::SIGQUIT) && is_in_foreground()) {
                    let _ = sender.send(number).await;
                }
            }
        });
    }
    receiver
}

/// Ctrl-C reaches every program of the console, and is left to the one that we run.
#[cfg(windows)]
pub(crate) fn to_pass_on() -> mpsc::Receiver<i32> {
    let mut signals = Signals::listen();
    tokio::spawn(async move {
        loop {
            signals.next().await;
        }
    });
    mpsc::channel(1).1
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    Interrupt,
    #[cfg_attr(windows, expect(dead_code, reason = "only Ctrl-C is heard there"))]
    Terminate,
}

/// A signal that cannot be listened for keeps its default action.
#[cfg(unix)]
pub(crate) struct Signals(Vec<(tokio::signal::unix::Signal, Signal)>);

#[cfg(unix)]
impl Signals {
    pub(crate) fn listen() -> Self {
        use tokio::signal::unix::{SignalKind, signal};
        let hangup = (!is_hangup_ignored()).then(SignalKind::hangup);
        let endings = [SignalKind::terminate(), SignalKind::quit()].into_iter().chain(hangup);
        let kinds = endings
            .map(|kind| (kind, Signal::Terminate))
            .chain([(SignalKind::interrupt(), Signal::Interrupt)]);
        Self(kinds.filter_map(|(kind, meaning)| Some((signal(kind).ok()?, meaning))).collect())
    }

    pub(crate) async fn next(&mut self) -> Signal {
        use std::task::Poll;
        std::future::poll_fn(|context| {
            let come = self
                .0
                .iter_mut()
                .find_map(|(it, meaning)| it.poll_recv(context).is_ready().then_some(*meaning));
            come.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// Whether the run is meant to outlive its terminal, as under `nohup`.
#[cfg(unix)]
#[expect(unsafe_code, reason = "no safe interface reads a signal's disposition")]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(windows)]
pub(crate) struct Signals(Option<tokio::signal::windows::CtrlC>);

#[cfg(windows)]
impl Signals {
    pub(crate) fn listen() -> Self {
        Self(tokio::signal::windows::ctrl_c().ok())
    }

    pub(crate) async fn next(&mut self) -> Signal {
        let Some(ctrl_c) = &mut self.0 else { return std::future::pending().await };
        ctrl_c.recv().await;
        Signal::Interrupt
    }
}
