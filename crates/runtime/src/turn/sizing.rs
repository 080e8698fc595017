//! The worst case of a request.

use folkmoot_core::budget::Ask;
use folkmoot_core::event::Place;
use folkmoot_core::model::MAX_REQUEST_BYTES;
use folkmoot_core::text::{grouped, json_len};
use folkmoot_core::{Model, ModelError, ModelErrorKind, Request};

use crate::conversation::Size;

/// A request, and what the steps around it need to know.
pub(super) struct ModelCall<'a> {
    pub(super) request: Request<'a>,
    pub(super) size: Size,
    /// Whether its text is kept from listeners.
    pub(super) is_quiet: bool,
    pub(super) effect: u64,
    pub(super) place: Place,
    /// Its digest as it was first recorded at this place.
    pub(super) digest: String,
}

/// What the call must hold: a bound on its input, and the output limit that it will ask for.
pub(super) async fn worst_case(
    call: &ModelCall<'_>,
    id: &str,
    model: &dyn Model,
) -> Result<Ask, ModelError> {
    let (ModelCall { request, size, .. }, info) = (call, model.info());
    let overflow = |problem: String| {
        let message = format!("the conversation of `{}` {problem}", request.agent);
        Err(ModelError::new(ModelErrorKind::ContextOverflow, message).unbilled())
    };
    if size.bytes > MAX_REQUEST_BYTES as u64 {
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

    let (input_tokens, room) = match model.measure(request).await? {
        Some(exact) => match exact.context_window.or(info.context_window) {
            Some(window) if exact.input_tokens >= window => {
                return overflow(format!(
                    "has {} tokens, and the window of `{id}` holds {}; send less, or use a model \
                     with a larger window",
                    grouped(exact.input_tokens),
                    grouped(window)
                ));
            }
            window => (exact.input_tokens, window.map(|window| window - exact.input_tokens)),
        },
        None => {
            let anchored = size.anchored.as_ref().filter(|(model, _)| **model == *id);
            // An API's strict form of a schema can be longer than ours.
            let schema = 2 * request.schema.map_or(0, json_len) as u64;
            let (measured, unmeasured) = size.estimate;
            let room =
                info.context_window.map(|window| room_in(window, measured, unmeasured + schema));
            (anchored.map_or(size.bytes, |(_, bound)| *bound).saturating_add(schema), room)
        }
    };
    let output_tokens = [info.max_output_tokens, room]
        .into_iter()
        .flatten()
        .fold(request.max_output_tokens, u64::min);
    Ok(Ask::new(input_tokens, output_tokens).price(info.price))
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
