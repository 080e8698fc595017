//! From a conversation to tokens, and from tokens to a message.

mod calls;
mod reply;
mod template;
mod vocabulary;

pub(crate) use self::calls::{CALL_CLOSE, CALL_OPEN};
pub(crate) use self::reply::{Piece, ReplyReader};
pub(crate) use self::template::ChatTemplate;
pub(crate) use self::vocabulary::Vocabulary;
#[cfg(test)]
pub(crate) use self::vocabulary::byte_alphabet;
