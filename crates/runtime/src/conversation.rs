//! An agent's history. It changes only by [`Conversation::apply`], whether an event has just
//! happened or comes from a recording, and it is valid for every API after any turn.

mod apply;
mod description;
mod request;
mod saving;
mod state;

pub(crate) use self::description::{Description, PER_REQUEST, is_same_agent};
pub(crate) use self::request::Size;
pub(crate) use self::state::{Conversation, OpenTurn};
