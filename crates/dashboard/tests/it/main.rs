//! The dashboard, through its routes and in a real browser.

mod browser;
mod browser_faults;
mod events;
mod guard;
mod hub;
mod rig;
mod runs;
mod stage;
mod teams;
