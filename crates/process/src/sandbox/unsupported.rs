//! The sandbox on a system that has none: every use of it is refused.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use super::{Cleanup, Sandbox};
use crate::Error;

pub(crate) fn confine(
    _: &Sandbox,
    _: (&Path, &Path, Option<&OsStr>),
    _: Option<&Tunnel>,
    _: bool,
) -> Result<(std::process::Command, Cleanup), Error> {
    let cause = "it works on Linux only. Run folkmoot in a Linux machine or container";
    Err(Error::NoSandbox(cause.to_owned()))
}

#[doc(hidden)]
#[derive(Debug, Clone)]
pub enum Tunnel {}

#[doc(hidden)]
#[derive(Debug)]
pub enum TunnelEnd {}

#[doc(hidden)]
#[derive(Debug)]
pub struct Entrance {
    pub listener: Option<TcpListener>,
    pub program: Signaller,
}

#[doc(hidden)]
#[derive(Debug)]
pub enum Signaller {}

impl Tunnel {
    pub const HELPER_ARGUMENT: &str = "--enter-sandbox";

    pub fn new(_: PathBuf, _: u16) -> io::Result<(Self, TunnelEnd)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn enter(_: impl Iterator<Item = OsString>) -> io::Result<Infallible> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl TunnelEnd {
    pub async fn entrance(self) -> io::Result<Entrance> {
        match self {}
    }
}

impl Signaller {
    pub fn send(&self, _: i32) {
        match *self {}
    }
}
