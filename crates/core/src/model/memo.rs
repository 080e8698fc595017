//! What a model keeps from one request of a conversation to the next.

use std::any::Any;
use std::fmt;

use parking_lot::Mutex;

/// Room for what a model has worked out about a conversation, such as its JSON so far. It lives as
/// long as the conversation. Earlier messages may change meanwhile, so check before relying on it.
#[derive(Default)]
pub struct Memo(Mutex<Option<Box<dyn Any + Send>>>);

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::RefUnwindSafe for Memo {}

impl Memo {
    /// Lends the `T` that is kept here, or else a new one, which takes the place of anything else.
    pub fn with<T: Any + Default + Send, R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let taken = self.0.lock().take();
        let mut kept = taken.and_then(|any| any.downcast::<T>().ok()).unwrap_or_default();
        let result = work(&mut kept);
        *self.0.lock() = Some(kept);
        result
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::Memo;

    #[test]
    fn a_value_is_kept_until_another_type_takes_its_place() {
        let memo = Memo::default();
        memo.with(|count: &mut u8| *count += 1);
        assert_eq!(memo.with(|count: &mut u8| *count), 1);
        assert_eq!(memo.with(|text: &mut String| text.len()), 0);
        assert_eq!(memo.with(|count: &mut u8| *count), 0);
    }
}
