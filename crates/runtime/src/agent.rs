//! An agent as its user defines it: a prompt, a model, tools and hooks.

mod ability;
mod definition;
mod hooks;
mod tools;

pub(crate) use self::ability::Ability;
pub use self::ability::PoolTool;
pub use self::definition::Agent;
pub(crate) use self::definition::distinct;
pub(crate) use self::hooks::BoundHook;
pub(crate) use self::tools::{SpecCache, Toolkit};
