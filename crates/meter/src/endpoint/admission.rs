//! Which requests an endpoint takes, and what answers them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use folkmoot_core::journal::Mode;
use folkmoot_core::model::MAX_REQUEST_BYTES;
use folkmoot_core::text::{excerpt, whole_characters};
use folkmoot_core::{Error, ModelError, ModelErrorKind};
use folkmoot_providers::http::relay::Outgoing;
use folkmoot_providers::http::{Api, HttpProvider, named_providers};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Request, Response};
use serde_json::Value;
use subtle::ConstantTimeEq;
use tokio::sync::oneshot::error::RecvError;

use super::State;
use crate::forward::Forwarding;
use crate::playback::digest;
use crate::reply::{Client, HOP_HEADERS, Pieces, refusal};
use crate::request::Contents;
use crate::route::Route;

const KEY_HEADERS: &[&str] = &["authorization", "x-api-key", "x-goog-api-key", "api-key"];
/// A program that is refused this often is not going to stop, and would fill the disk with its trace.
const MOST_REFUSALS: u32 = 10_000;

/// An error ends the connection, which is all that can be done once the endpoint is closing.
pub(super) async fn respond(
    state: Arc<State>,
    request: Request<Incoming>,
) -> Result<Response<Pieces>, RecvError> {
    let ((client, response), (head, body)) = (Client::new(), request.into_parts());
    let provider =
        head.uri.path().trim_start_matches('/').split('/').next().unwrap_or_default().to_owned();
    let api = api_of(&state, &provider);
    match read(&state, &head, body).await {
        Ok(body) => dispatch(&state, (provider, api), (head, body), client),
        Err(error) => state.spawn(client.answer(refusal(api, &error))),
    }
    response.await
}

/// The dialect that the program expects of `provider`, also where that is not set up.
fn api_of(state: &State, provider: &str) -> Api {
    let own =
        state.meter.providers.get(provider).and_then(|it| it.as_ref().ok()).map(HttpProvider::api);
    let usual = || named_providers().iter().find(|it| it.name() == provider).map(|it| it.api());
    own.or_else(usual).unwrap_or(Api::OpenAiChat)
}

async fn read(state: &State, head: &Parts, body: Incoming) -> Result<Value, Error> {
    let in_headers = KEY_HEADERS.iter().filter_map(|name| head.headers.get(*name)?.to_str().ok());
    let in_query = query(head).filter_map(|pair| pair.strip_prefix("key="));
    let is_ours = |key: &str| {
        key.trim_start_matches("Bearer ").as_bytes().ct_eq(state.key.expose().as_bytes()).into()
    };
    if !in_headers.chain(in_query).any(is_ours) {
        let problem = "the meter takes only the key that it put in the program's environment; \
            remove any key or login that the program has of its own";
        return Err(ModelError::new(ModelErrorKind::Auth, problem).into());
    }
    if head.headers.get("content-encoding").is_some_and(|it| it != "identity") {
        return Err(Error::Invalid(
            "the meter cannot read a compressed request; turn the compression off".to_owned(),
        ));
    }
    let too_large = |_| {
        Error::Invalid(format!(
            "the request is cut off, or over the limit of {} MiB; send less",
            MAX_REQUEST_BYTES >> 20
        ))
    };
    let bytes =
        Limited::new(body, MAX_REQUEST_BYTES).collect().await.map_err(too_large)?.to_bytes();
    // A route that takes no JSON is refused by its name, which says more.
    let text = whole_characters(str::from_utf8(&bytes).unwrap_or_default());
    Ok(serde_json::from_str(&text).unwrap_or_default())
}

fn query(head: &Parts) -> impl Iterator<Item = &str> {
    head.uri.query().into_iter().flat_map(|query| query.split('&'))
}

fn dispatch(
    state: &Arc<State>,
    (provider, api): (String, Api),
    (head, body): (Parts, Value),
    client: Client,
) {
    let refuse = |client: Client, error: Error| state.spawn(client.answer(refusal(api, &error)));
    let name = format!("{} {}", head.method, excerpt(head.uri.path(), 200));
    let Some(route) = Route::of(api, &head.method, head.uri.path()) else {
        let problem = format!("the cost of {name} has no bound, so the meter does not pass it on");
        if head.method == hyper::Method::POST {
            tracing::warn!("{problem}");
        }
        return refuse(client, Error::Invalid(problem));
    };
    let model = route
        .model
        .clone()
        .or_else(|| Some(body["model"].as_str()?.to_owned()))
        .filter(|it| !it.trim().is_empty());
    let payer = state.payers.lock().first().cloned();

    let recorded_as = state.playback.as_ref().map(|_| (name.clone(), digest(&name, &body)));
    if let Some((playback, (_, digest))) = state.playback.as_ref().zip(recorded_as.as_ref()) {
        if let Some(reply) = playback.take(digest) {
            // A fork's trace must replay by itself.
            if let (Mode::Fork(_), Some(payer)) = (&playback.mode, &payer) {
                payer.books.record(reply.clone());
            }
            return state.spawn(client.answer(reply));
        }
        if playback.mode == Mode::Replay {
            let id = format!("{provider}/{}", model.unwrap_or_default());
            playback.diverged(
                &name,
                &body.as_object().map(|it| Contents::of(&id, it).prompt).unwrap_or_default(),
            );
            return refuse(
                client,
                Error::Invalid("this request is not in the recording".to_owned()),
            );
        }
    }
    let Some(payer) = payer else {
        return refuse(
            client,
            Error::Invalid(
                "the meter takes requests only while a tool call or a turn is under way".to_owned(),
            ),
        );
    };
    if state.refusals.load(Ordering::Relaxed) >= MOST_REFUSALS {
        return refuse(
            client,
            Error::Invalid(format!(
                "the meter has refused {MOST_REFUSALS} requests, and takes no more"
            )),
        );
    }

    let query: Vec<&str> = query(&head).filter(|pair| !pair.starts_with("key=")).collect();
    let query = Some(query.join("&")).filter(|it| !it.is_empty());
    let Parts { method, mut headers, .. } = head;
    HOP_HEADERS.iter().chain(KEY_HEADERS).for_each(|name| drop(headers.remove(*name)));
    let forwarding = Forwarding {
        relay: state.relay(&provider, model.as_deref().unwrap_or("any")),
        model: model.map(|model| format!("{provider}/{model}")),
        outgoing: Outgoing { method, segments: route.segments, query, headers, body: Vec::new() },
        state: Arc::clone(state),
        books: Arc::clone(&payer.books),
        work: route.work,
        api,
        recorded_as,
    };
    payer
        .requests
        .spawn(payer.left.clone().run_until_cancelled_owned(forwarding.run(body, client)));
}
