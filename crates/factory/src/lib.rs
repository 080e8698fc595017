//! The folkmoot factory: a plan of tasks, run in waves behind gates.
