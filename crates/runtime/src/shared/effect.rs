//! The orchestrating code's own effects.

use folkmoot_core::event::{SharedOp, SharedOutcome};
use folkmoot_core::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::backends::{Shared, wrong_outcome};
use super::operation::{Source, shallow};

impl Shared {
    pub(crate) async fn effect<T: Serialize + DeserializeOwned>(
        &self,
        name: String,
        input: Value,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let run = &*self.run;
        let unfit = |error| {
            Error::Invalid(format!("the result of the effect `{name}` does not fit JSON: {error}"))
        };
        let stored = |value| shallow(value).map(|value| run.runtime.redact_json(value));
        let (origin, op) =
            (run.origin(None), SharedOp::Effect { name: name.clone(), input: stored(input)? });
        let outcome = match self.begin(&origin, &op).await? {
            Source::Recorded(outcome) => outcome,
            Source::Live(mut pending) => {
                let work = async {
                    run.unless_draining(run.journal.flush()).await??;
                    stored(serde_json::to_value(work.await?).map_err(unfit)?)
                };
                let result = tokio::select! {
                    biased;
                    error = run.interruption(&*run.account.ledger) => Err(error),
                    result = work => result.map_err(|error| run.runtime.redact_error(error)),
                };
                let outcome = result.map_or_else(SharedOutcome::Failed, SharedOutcome::Found);
                pending.finish(&outcome);
                outcome
            }
        };
        // A live result takes the way through JSON too, so that a replay gets exactly the same.
        match outcome {
            SharedOutcome::Found(value) => serde_json::from_value(value).map_err(unfit),
            SharedOutcome::Failed(error) => {
                run.effect_failed(&error);
                Err(error)
            }
            _ => Err(wrong_outcome()),
        }
    }
}
