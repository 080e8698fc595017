//! The orchestrating code's own effects.

use folkmoot_core::event::{SharedOp, SharedOutcome};
use folkmoot_core::{Error, Result, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::backends::Pending;
use super::shallow;
use crate::commons::Commons;
use crate::seam::{SharedCue, damaged};

pub(crate) async fn effect<T: Serialize + DeserializeOwned>(
    commons: &Commons,
    name: String,
    input: Value,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let unfit = |error| {
        Error::Invalid(format!("the result of the effect `{name}` does not fit JSON: {error}"))
    };
    let stored = |value| shallow(value).map(|value| commons.runtime.redact_json(value));
    let (seam, op) =
        (&commons.seam, SharedOp::Effect { name: name.clone(), input: stored(input)? });
    let actor = seam.actor(None);
    let outcome = match seam.until(&commons.cancel, seam.claim_shared(&actor, &op)).await? {
        SharedCue::Recorded(outcome) => outcome.clone(),
        SharedCue::Live(effect) => {
            let mut pending = Pending::start(seam, &actor, &op, effect);
            seam.flush().await?;
            let result = tokio::select! {
                biased;
                error = commons.interruption(&*commons.account.ledger) => Err(error),
                result = work => result.and_then(|it| stored(serde_json::to_value(it).map_err(unfit)?)),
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
            if matches!(error, Error::Waiting(_) | Error::Budget(_)) {
                commons.activity.send_modify(|activity| activity.status = Status::of(&error));
            }
            Err(error)
        }
        _ => Err(damaged()),
    }
}
