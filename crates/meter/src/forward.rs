//! One request on its way: hold its worst case, send it, pass the reply back, and settle.

mod passing;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use folkmoot_core::budget::Ask;
use folkmoot_core::event::Exchanged;
use folkmoot_core::model::Permit;
use folkmoot_core::outside::{Booking, Books};
use folkmoot_core::{Error, ModelError, Price, Result};
use folkmoot_providers::http::Api;
use folkmoot_providers::http::relay::{Outgoing, Relay};
use serde_json::{Map, Value};

use self::passing::Sent;
use crate::endpoint::State;
use crate::reply::{Client, refusal};
use crate::request::{Contents, OutputLimit, unbounded_part};
use crate::route::Work;

/// A smaller bound has too little to gain to be worth a request for a count.
const LEAST_COUNTED_TOKENS: u64 = 2_048;

pub(crate) struct Forwarding {
    pub(crate) state: Arc<State>,
    pub(crate) books: Arc<dyn Books>,
    pub(crate) relay: Result<Arc<Relay>, ModelError>,
    /// As `provider/model`.
    pub(crate) model: Option<String>,
    /// The dialect of the provider, and so of its errors.
    pub(crate) api: Api,
    pub(crate) work: Work,
    /// It has no body yet.
    pub(crate) outgoing: Outgoing,
    /// The route and the digest under which the reply is recorded, if it is.
    pub(crate) recorded_as: Option<(String, String)>,
}

/// A request that may be sent.
#[derive(Default)]
struct Held {
    body: Vec<u8>,
    output_tokens: u64,
    price: Option<Price>,
    hides_usage: bool,
    _permit: Option<Permit>,
}

impl Forwarding {
    pub(crate) async fn run(self, body: Value, mut client: Client) {
        let mut booking = None;
        let send = async {
            let relay = self.relay.clone()?;
            let mut held = match (self.work, body) {
                (Work::Free, Value::Null) => Held::default(),
                (Work::Free, body) => {
                    Held { body: body.to_string().into_bytes(), ..Held::default() }
                }
                (_, body) => self.hold(&relay, body, &mut booking).await?,
            };
            let outgoing =
                Outgoing { body: std::mem::take(&mut held.body), ..self.outgoing.clone() };
            Ok((relay.send(outgoing).await?, relay, held))
        };
        let sent = tokio::select! {
            sent = send => sent,
            // Dropping the booking charges all that may have been sent.
            () = client.gone() => return,
        };
        let booking = booking.as_deref();
        match sent {
            Ok((response, relay, held)) => {
                Sent { forwarding: &self, relay: &relay, held, booking }
                    .pass(response, client)
                    .await
            }
            Err(error) => {
                self.state.refusals.fetch_add(1, Ordering::Relaxed);
                if matches!(error, Error::Invalid(_)) || self.relay.is_err() {
                    tracing::warn!("the meter refused a request: {error}");
                }
                let reply = refusal(self.api, &error);
                self.finish(booking, Err(error), || reply.clone());
                client.answer(reply).await;
            }
        }
    }

    /// Records the request in `booking`, and holds its worst case.
    async fn hold(
        &self,
        relay: &Arc<Relay>,
        body: Value,
        booking: &mut Option<Box<dyn Booking>>,
    ) -> Result<Held> {
        let (Value::Object(_), Some(model)) = (&body, &self.model) else {
            return Err(Error::Invalid("the request is no JSON object with a `model`".to_owned()));
        };
        let api = if let Work::Generate(api) = self.work { api } else { self.api };
        let unbounded = unbounded_part(api, model, &body);
        let mut body = if let Value::Object(fields) = body { fields } else { Map::new() };
        let mut contents = Contents::of(model, &body);
        let booking = &**booking.insert(self.books.begin(std::mem::take(&mut contents.prompt)));
        if let Some(part) =
            unbounded.or(contents.has_recordings.then(|| "sound and video".to_owned()))
        {
            return Err(no_bound(&part));
        }

        let price = self.price(relay, contents.uses_hour_cache)?;
        let limit = match self.work {
            Work::Embed => None,
            _ => Some(
                OutputLimit::of(api, &mut body, relay, contents.text_bytes() / 3)
                    .map_err(|it| Error::Invalid(format!("the request {it}")))?,
            ),
        };
        let ask = |input_tokens| {
            limit.map_or(Ask::new(input_tokens, 0), |it| it.ask(input_tokens)).price(price)
        };
        // No request that passes the window is billed.
        let bound = self.measure(contents, api, relay).await?.total(booking.reported_start());
        let mut bound = bound.or(relay.info().context_window);
        if limit.is_some()
            && bound.is_none_or(|it| it >= LEAST_COUNTED_TOKENS && !booking.has_room_for(&ask(it)))
        {
            let count = relay.count(api, body.clone(), self.outgoing.headers.clone()).await;
            bound = bound.into_iter().chain(count).min();
        }
        let ask =
            ask(bound
                .ok_or_else(|| no_bound("a file or a conversation that the provider keeps"))?);

        let permit = relay.admit(ask.input_tokens.saturating_add(ask.output_tokens)).await?;
        let output_tokens = booking.hold(ask).await?.output_tokens;
        let hides_usage = limit.is_some_and(|it| it.apply(output_tokens, &mut body, relay));
        let body = serde_json::to_vec(&body).unwrap_or_default();
        Ok(Held { body, output_tokens, price, hides_usage, _permit: Some(permit) })
    }

    fn price(&self, relay: &Relay, uses_hour_cache: bool) -> Result<Option<Price>> {
        let (id, price) = (&relay.info().id, self.state.meter.price.or(relay.info().price));
        if price.is_none() && self.books.caps().max_cost().is_some() {
            let (provider, name) = id.split_once('/').unwrap_or_default();
            return Err(Error::Invalid(format!(
                "a dollar cap cannot be kept on `{id}`, whose price is unknown; set `price = {{ input \
                 = …, output = … }}` (US dollars per million tokens) under \
                 [providers.{provider}.models.\"{name}\"], or cap tokens instead"
            )));
        }
        Ok(price.map(|price| if uses_hour_cache { price.with_hour_cache() } else { price }))
    }

    async fn measure(
        &self,
        contents: Contents,
        api: Api,
        relay: &Arc<Relay>,
    ) -> Result<crate::request::InputBound> {
        let (state, relay, has_files) =
            (Arc::clone(&self.state), Arc::clone(relay), contents.has_files());
        let measure = move || contents.measure(api, &relay, &state.stored);
        match has_files {
            true => tokio::task::spawn_blocking(measure).await.map_err(|_| Error::Cancelled),
            false => Ok(measure()),
        }
    }

    /// Records what came of the request. That must precede the end of the reply, after which the
    /// program may exit.
    fn finish(
        &self,
        booking: Option<&dyn Booking>,
        outcome: Result<folkmoot_core::Reply>,
        reply: impl FnOnce() -> Exchanged,
    ) {
        let exchanged = self.recorded_as.clone().map(|(route, digest)| {
            let mut reply = reply();
            (reply.route, reply.digest) = (route, digest);
            reply
        });
        match booking {
            Some(booking) => booking.finish(outcome, exchanged),
            None => exchanged.into_iter().for_each(|it| self.books.record(it)),
        }
    }
}

fn no_bound(what: &str) -> Error {
    Error::Invalid(format!(
        "the cost of {what} has no bound, so the meter does not pass it on; leave that out of the request"
    ))
}
