//! The worst case of a request.

use folkmoot_core::budget::Ask;
use folkmoot_core::event::Place;
use folkmoot_core::model::MAX_REQUEST_BYTES;
use folkmoot_core::text::{grouped, json_len};
use folkmoot_core::{Ledger, Message, Model, ModelError, ModelErrorKind, Reasoning, Request};

use super::media;
use crate::conversation::Size;

/// With less room than this, reasoning is likely to take all of it.
const REASONING_OUTPUT_TOKENS: u64 = 1_024;
/// A smaller bound has too little to gain to be worth a request for a count.
const LEAST_COUNTED_TOKENS: u64 = 2_048;

/// A request, and what the steps around it need to know.
pub(super) struct ModelCall<'a> {
    pub(super) request: Request<'a>,
    pub(super) size: Size,
    /// Whether its output limit was chosen, and so is not the model's to set.
    pub(super) has_own_limit: bool,
    /// The input of its turn.
    pub(super) input: Option<&'a Message>,
    /// Whether its text is kept from listeners.
    pub(super) is_quiet: bool,
    pub(super) effect: u64,
    pub(super) place: Place,
    /// Its digest as it was first recorded at this place.
    pub(super) digest: String,
}

/// What the call must hold when it is sent as `request`: a bound on its input, and the output limit
/// that it will ask for.
pub(super) async fn worst_case(
    call: &ModelCall<'_>,
    request: &Request<'_>,
    (id, model): (&str, &dyn Model),
    ledger: &dyn Ledger,
) -> Result<Ask, ModelError> {
    let (size, info) = (&call.size, model.info());
    let overflow = |problem: String| {
        let message = format!("the conversation of `{}` {problem}", request.agent);
        Err(ModelError::new(ModelErrorKind::ContextOverflow, message).unbilled())
    };
    let with_media = if size.has_media { request.messages } else { &[] };
    let media_bytes =
        with_media.iter().flat_map(Message::media).map(|it| it.size().div_ceil(3) * 4);
    if size.bytes + media_bytes.sum::<u64>() > MAX_REQUEST_BYTES as u64 {
        let limit = MAX_REQUEST_BYTES >> 20;
        return overflow(format!("is over the limit of {limit} MiB for a request; send less"));
    }
    if size.has_unknown_part {
        let name = request.agent;
        let problem = format!(
            "the conversation of `{name}` has a part that only a later release can send; upgrade folkmoot"
        );
        return Err(ModelError::setup(problem));
    }

    let ask = |input_tokens, room: Option<u64>| {
        let limit = info.default_output_tokens.filter(|_| !call.has_own_limit);
        let limit = limit.unwrap_or(request.max_output_tokens);
        let limit = [info.max_output_tokens, room].into_iter().flatten().fold(limit, u64::min);
        let mut ask = Ask::new(input_tokens, limit.max(info.min_output_tokens)).price(info.price);
        if request.reasoning.map_or(info.reasons_unasked, |it| it != Reasoning::Off) {
            ask.min_output_tokens = ask.output_tokens.min(REASONING_OUTPUT_TOKENS);
        }
        ask
    };

    if let Some(exact) = model.measure(request).await? {
        return match exact.context_window.or(info.context_window) {
            Some(window) if exact.input_tokens >= window => overflow(format!(
                "has {} tokens, and the window of `{id}` holds {}; send less, or use a model \
                 with a larger window",
                grouped(exact.input_tokens),
                grouped(window)
            )),
            window => Ok(ask(exact.input_tokens, window.map(|window| window - exact.input_tokens))),
        };
    }

    let anchored = size.anchored.as_ref().filter(|(model, _)| **model == *id);
    let (text, reported) =
        anchored.map_or((size.bytes, 0), |(_, it)| (*it, size.reported_messages));
    // An API's strict form of a schema can be longer than ours.
    let schema = 2 * request.schema.map_or(0, json_len) as u64;
    let added = request.body.map_or(0, |body| body.byte_len() as u64) + info.added_input_tokens;
    let media = if size.has_media { media_bound(call, request, reported, model) } else { 0 };
    let (measured, unmeasured) = size.estimate;
    let room = info.context_window.map(|window| room_in(window, measured, unmeasured + schema));
    let bound = ask(text.saturating_add(schema + added + media), room);

    if unmeasured + media < LEAST_COUNTED_TOKENS || ledger.has_room_for(&bound) {
        return Ok(bound);
    }
    let counted = model.count_tokens(request).await;
    Ok(counted.map_or(bound, |count| ask(count.min(bound.input_tokens), room)))
}

/// The most tokens of the images and PDFs after the first `reported` messages, and of the words
/// that `request` has in the place of any. No request that passes the window is billed.
fn media_bound(
    call: &ModelCall<'_>,
    request: &Request<'_>,
    reported: usize,
    model: &dyn Model,
) -> u64 {
    let bytes = |messages: &[Message]| messages.iter().map(Message::byte_len).sum::<usize>();
    let words = bytes(request.messages).saturating_sub(bytes(call.request.messages)) as u64;
    let unreported = request.messages.iter().skip(reported).flat_map(Message::media);
    let tokens =
        unreported.filter_map(|it| media::tokens(it, model).ok()).fold(0, u64::saturating_add);
    words + tokens.min(model.info().context_window.unwrap_or(u32::MAX.into()))
}

/// The output that fits beside an input of `reported` tokens and `unseen` bytes.
///
/// A token a byte is safe for money but can leave a prompt that fits with no room to answer. Then
/// up to a quarter of the window is granted on three bytes a token, and the provider has the last
/// word.
fn room_in(window: u64, reported: u64, unseen: u64) -> u64 {
    let certain = window.saturating_sub(reported.saturating_add(unseen));
    let likely = window.saturating_sub(reported.saturating_add(unseen / 3));
    let room = if certain >= window / 16 { certain } else { likely.min(window / 4) };
    room.max(Ask::USEFUL_OUTPUT_TOKENS)
}

#[cfg(test)]
mod tests {
    use super::room_in;

    #[test]
    fn the_output_limit_shrinks_with_the_room_in_the_window() {
        assert_eq!(room_in(4_096, 0, 600), 3_496);
        assert_eq!(room_in(4_096, 0, 6_000), 1_024);
        assert_eq!(room_in(4_096, 3_000, 900), 796);
        assert_eq!(room_in(4_096, 5_000, 0), 64);
    }
}
