//! The built-in [hooks](folkmoot_core::Hook).
//!
//! A hook only gives a verdict. What follows from it depends on the agent's
//! [`Enforcement`](folkmoot_core::Enforcement).
//!
//! | hook | name in the trace | priority | runs before | objects with |
//! |---|---|---|---|---|
//! | [`Guardrail`] | `input-guardrail`, `output-guardrail` | 10 | a message | a block, in every mode but `off` |
//! | [`RoutingHook`] | `interagent-routing` | 20 | a message to other agents | a block, or a halt at the hop limit |
//! | [`CommandHook`] | yours | yours | or after, any [`Point`] | what the program says |
//! | [`RiskHook`] | `risk` | 1000 | a tool call | a request for approval, in every mode |
//!
//! Risk comes last, so that nobody is asked to approve what another hook blocks.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod command;
mod guardrail;
mod risk;
mod routing;

pub use command::{CommandHook, Point};
pub use guardrail::Guardrail;
pub use risk::{Assessment, Risk, RiskHook};
pub use routing::RoutingHook;
