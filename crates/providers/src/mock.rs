//! A scriptable model for tests and dry runs.
