//! Pins, recall and compression: what goes into one agent's context window.
//!
//! Nothing here does I/O or looks at a clock. The same events always give the same window, which
//! is what lets a resume rebuild it.

mod compress;
mod pins;
mod primitive;
mod recall;
mod window;

pub use self::compress::{Limits, Plan, SUMMARISER};
pub use self::pins::Pins;
pub use self::primitive::{Primitive, PrimitiveCall};
pub use self::recall::{Include, transcript};
pub use self::window::{Window, bound_of};
