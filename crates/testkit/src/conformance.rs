//! The one suite that every [`Backend`] passes: rows, watches, the store and the channel.
//!
//! ```
//! use std::sync::Arc;
//!
//! use folkmoot_channel::MemoryBackend;
//! use folkmoot_testkit::conformance::Subject;
//!
//! async fn fresh() -> Option<Subject> {
//!     let backend = MemoryBackend::new();
//!     Some(Subject::new(move || std::future::ready(Arc::new(backend.clone()) as _)))
//! }
//!
//! folkmoot_testkit::conformance_suite!(fresh());
//! # fn main() {}
//! ```

#[doc(hidden)]
pub mod channel;
#[doc(hidden)]
pub mod loans;
#[doc(hidden)]
pub mod rows;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod watch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::backend::{Backend, MAX_NAME_BYTES};
use futures::FutureExt;
use futures::future::BoxFuture;

/// Only a case that hangs takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

/// A back end under test, which starts empty.
pub struct Subject(Box<dyn Fn() -> BoxFuture<'static, Arc<dyn Backend>> + Send + Sync>);

impl Subject {
    /// `connect` gives a new connection to the same back end each time, as another process would
    /// have. It lives until the case ends, so it can own the folder or the server.
    pub fn new<F>(connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Arc<dyn Backend>> + Send + 'static,
    {
        Self(Box::new(move || connect().boxed()))
    }

    async fn connect(&self) -> Arc<dyn Backend> {
        (self.0)().await
    }

    #[doc(hidden)]
    pub async fn check(self, case: impl AsyncFnOnce(&Self)) {
        tokio::time::timeout(PATIENCE, case(&self)).await.expect("the case hangs");
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject").finish_non_exhaustive()
    }
}

/// Names that a path, a subject, a case-blind disk or a careless escape would confuse.
fn odd_names() -> Vec<String> {
    let short = [
        ".", "..", "../up", "/", "a", "A", "a/b", "a\\b", "a.b", "a_b", "a b", "a.", ".a", "a%2fb",
        "a=2Fb", "*", ">", "a.*", "$SYS", " ", "\0", "a\r\nb", "nul", "\u{e9}", "e\u{301}", "审稿",
        "🦀",
    ];
    let stem = "x".repeat(MAX_NAME_BYTES - 1);
    let long = [format!("{stem}a"), format!("{stem}b"), "🦀".repeat(MAX_NAME_BYTES / 4)];
    short.into_iter().map(str::to_owned).chain(long).collect()
}

/// Several MiB, in which a piece that is lost, doubled or out of place shows.
fn large_text(seed: u32) -> String {
    (0..300_000).map(|n| format!("{seed}:{n}\"é\n")).collect()
}

/// Drops `work` after `step` short waits, which cuts it at a different place for each `step`.
async fn cut_short<T>(step: u32, work: impl Future<Output = T>) -> Option<T> {
    let waits = async {
        for _ in 0..step % 12 {
            tokio::task::yield_now().await;
        }
        if step % 12 > 8 {
            tokio::time::sleep(Duration::from_millis(u64::from(step % 5))).await;
        }
    };
    tokio::select! {
        biased;
        done = work => Some(done),
        () = waits => None,
    }
}

/// Makes a `#[tokio::test]` of each case of the [`conformance`](crate::conformance) suite.
///
/// The argument is a future of an `Option<Subject>`. Each case awaits it anew, and is skipped on
/// `None`. The calling crate needs tokio's `macros` and `rt-multi-thread`.
#[macro_export]
macro_rules! conformance_suite {
    ($fresh:expr) => {
        $crate::conformance_suite! { @cases $fresh;
            rows {
                a_write_needs_the_current_revision
                a_revision_never_comes_again
                names_are_sorted_and_folders_are_apart
                any_text_is_a_name
                any_text_is_a_folder
                values_come_back_as_they_were
                large_values_are_replaced_whole
                what_is_past_a_limit_is_refused_and_changes_nothing
                one_of_many_racers_wins
                no_increment_is_lost
                a_cancelled_write_is_whole_or_absent
            }
            watch {
                every_kind_of_write_is_told_to_every_watcher
                a_watcher_is_told_any_name
                a_watcher_that_reads_late_misses_nothing
                a_watcher_is_not_told_of_other_folders
            }
            store {
                the_store_tells_null_from_absent
                stores_are_shared_by_scope
                compare_and_swap_loses_no_increment
            }
            channel {
                a_message_arrives_as_it_was_sent
                a_broadcast_reaches_all_but_the_sender
                an_unknown_agent_is_refused_with_the_nearest_name
                any_text_is_an_agent
                scopes_are_apart
                large_messages_keep_their_place
                a_waiting_reader_gets_each_senders_messages_in_order
                a_cancelled_receive_loses_nothing
                a_cancelled_send_is_whole_or_absent
                a_removed_channel_starts_empty
            }
            loans {
                what_is_not_acknowledged_goes_to_the_next_reader_in_order
                acknowledging_can_be_repeated_and_is_for_one_inbox
                mail_outlives_every_connection
                two_readers_lose_nothing_between_them
                a_message_past_the_limit_is_refused
            }
        }
    };
    (@cases $fresh:expr; $($group:ident { $($case:ident)* })*) => {$($(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $case() {
            let subject: Option<$crate::conformance::Subject> = $fresh.await;
            if let Some(subject) = subject {
                subject.check($crate::conformance::$group::$case).await;
            }
        }
    )*)*};
}
