//! A model call that is a whole turn of a program, whose own requests pass through the meter.

use std::sync::Arc;

use folkmoot_core::budget::Ask;
use folkmoot_core::event::{AttemptFailed, EffectId, ModelReplied, Place};
use folkmoot_core::model::Sink;
use folkmoot_core::{Error, Event, Finish, Model, Money, Price, Request, Result, Spend, Usage};

use super::context::TurnContext;
use crate::outside::OutsideBooks;

impl TurnContext<'_> {
    /// The books of the program that `effect`, at `place`, runs under `name`.
    pub(super) fn outside_books(&self, name: &str, place: Place, effect: u64) -> OutsideBooks {
        let (instance, Place { turn, step, call, .. }) = (self.instance, place);
        let call = call.map(|call| format!(".{}", call + 1)).unwrap_or_default();
        let path = format!("{}/{name}#{turn}.{step}{call}", instance.path);
        let within = EffectId::new(Some(Arc::clone(&instance.path)), effect);
        let (run, ledger) = (Arc::clone(&instance.pool.run), Arc::clone(&instance.account.ledger));
        OutsideBooks::new(run, ledger, path, Some(within))
    }

    /// The turn itself holds nothing, or its requests would wait for it for ever.
    pub(super) async fn call_program(
        &self,
        (id, model): (&str, &dyn Model),
        mut request: Request<'_>,
        (effect, place): (u64, Place),
        sink: Sink<'_>,
    ) -> Result<ModelReplied> {
        let ledger = &self.instance.account.ledger;
        let left = ledger.budget().less(ledger.spent());
        // A program is slow to start, and is not started when nothing at all is left.
        let least = Ask::new(0, 1).price(Price::new(Money::ZERO, Money::from_nanos(1)));
        self.run.unless_draining(ledger.hold(least, &|| {})).await??.release();
        self.run.journal.flush().await?;

        let outside = self.outside_books(id.split(['@', '/']).next().unwrap_or(id), place, effect);
        let books = outside.books();
        (request.books, request.max_cost) = (Some(&books), left.max_cost());
        let reply = model.generate(&request, sink).await;
        let (refused_by, cut_by, was_metered) =
            (outside.refused_by(), outside.cut_by(), outside.has_requests());
        drop(outside);

        let reported = match &reply {
            Ok(reply) => reply.usage.map(|usage| (usage, reply.cost)),
            Err(error) => error.bill(),
        };
        let unmetered =
            reported.filter(|_| !was_metered).map(|bill| self.unmetered_charge(id, model, bill));
        let charge = unmetered.unwrap_or_default();
        let outcome = match (reply, refused_by) {
            (Ok(reply), _) => {
                let mut replied =
                    ModelReplied::new(effect, id.into(), reply.message, reply.finish, charge);
                replied.cut_by = refused_by.or(cut_by);
                replied.finish = replied.cut_by.map_or(replied.finish, |_| Finish::Truncated);
                Ok(replied)
            }
            (Err(_), Some(refusal)) => Err(Error::Budget(refusal)),
            (Err(_), None) if self.run.drain.is_cancelled() => Err(Error::Cancelled),
            (Err(error), None) => Err(Error::Model(error)),
        };
        if unmetered.is_some() {
            if outcome.is_err() {
                self.record(Event::AttemptFailed(AttemptFailed::new(
                    effect,
                    None,
                    charge,
                    String::new(),
                    None,
                )));
            }
            match ledger.hold(Ask::new(0, 0).price(Price::FREE), &|| {}).await {
                Ok(hold) => hold.settle(charge),
                Err(_) => ledger.restore(charge),
            }
        }
        outcome
    }

    /// What a program says that it used, though its own settings sent it past the meter.
    fn unmetered_charge(
        &self,
        id: &str,
        model: &dyn Model,
        (usage, cost): (Usage, Option<Money>),
    ) -> Spend {
        self.run.warn_once(format!(
            "`{id}` sent its requests past the meter, so the cap did not hold during its turn and \
             it is charged what it reports. Remove the address from the program's own settings, \
             and set it under [providers]"
        ));
        Spend::call(usage, cost.or(model.info().price.map(|price| price.cost(&usage))))
    }
}
