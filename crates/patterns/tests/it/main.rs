//! The patterns on the mock.

mod composition;
mod roundtable;
mod teams;
