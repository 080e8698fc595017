//! The Rust in the README and the docs, as doctests.

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../../docs/library.md")]
struct Library;

#[doc = include_str!("../../../docs/budget.md")]
struct Budget;

#[doc = include_str!("../../../docs/agents.md")]
struct Agents;

#[doc = include_str!("../../../docs/media.md")]
struct Media;

#[doc = include_str!("../../../docs/hooks.md")]
struct Hooks;

#[doc = include_str!("../../../docs/recordings.md")]
struct Recordings;

#[doc = include_str!("../../../docs/testing.md")]
struct Testing;

#[doc = include_str!("../../../docs/patterns.md")]
struct Patterns;

#[doc = include_str!("../../../docs/threads.md")]
struct Threads;

#[doc = include_str!("../../../docs/evaluation.md")]
struct Evaluation;

#[doc = include_str!("../../../docs/cookbook.md")]
struct Cookbook;

#[doc = include_str!("../../../docs/tasks.md")]
struct Tasks;
