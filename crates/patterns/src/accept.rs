//! When a cascade takes a member's answer.

use std::fmt;
use std::sync::Arc;

use folkmoot_core::Result;
use futures::FutureExt;
use futures::future::BoxFuture;

type Check = dyn Fn(String) -> BoxFuture<'static, Result<bool>> + Send + Sync;

/// The test that an answer must pass in a [cascade](crate::Pattern::Cascade).
#[derive(Clone)]
pub struct Accept(pub(crate) Test);

#[derive(Clone)]
pub(crate) enum Test {
    Agree(u32),
    Check(Arc<Check>),
}

impl Accept {
    /// Takes the answer if this many samples all agree, as they are compared in a vote.
    pub fn agree(samples: u32) -> Self {
        Self(Test::Agree(samples))
    }

    /// Takes the answer if `check` says so. It runs as an [effect](folkmoot_runtime::Pool::effect),
    /// so a replay does not run it, and its error ends the run.
    pub fn check<F>(check: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<bool>> + Send + 'static,
    {
        Self(Test::Check(Arc::new(move |answer| check(answer).boxed())))
    }
}

impl fmt::Debug for Accept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Test::Agree(samples) => f.debug_tuple("Agree").field(&samples).finish(),
            Test::Check(_) => f.write_str("Check"),
        }
    }
}
