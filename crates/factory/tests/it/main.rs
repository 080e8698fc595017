//! The factory on the mock and real git.

#![cfg(unix)]

mod gates;
mod remote;
mod repositories;
mod stops;
mod support;
mod waves;
