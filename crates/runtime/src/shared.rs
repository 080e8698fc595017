//! What a pool's code shares: the channel, the store, and its own effects. Every operation is
//! recorded.

mod backends;
mod channel;
mod effect;
mod inboxes;
mod operation;
mod store;

pub(crate) use self::backends::Shared;
pub use self::channel::PoolChannel;
pub use self::store::PoolStore;
