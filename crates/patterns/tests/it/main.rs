//! The patterns on the mock.

mod roundtable;
mod teams;
