//! Jobs on the mock, and files of cases.

mod cases;
mod jobs;
