//! The images and PDFs of a request, as one model can take them.

use folkmoot_core::{Media, Message, Model, ModelError, ModelErrorKind};

use crate::run::RunState;

/// Refuses the first of `attachments` that `model` does not take.
pub(crate) fn check_attachments<'a>(
    attachments: impl IntoIterator<Item = &'a Media>,
    (id, model): (&str, &dyn Model),
) -> Result<(), String> {
    attachments.into_iter().try_for_each(|media| {
        tokens(media, model).map(drop).map_err(|reason| {
            format!("{media} cannot be sent: `{id}` {reason}; choose another model, or leave the file out")
        })
    })
}

/// The most tokens that `media` costs on `model`, or why it cannot be sent.
pub(super) fn tokens(media: &Media, model: &dyn Model) -> Result<u64, String> {
    match media.base64() {
        Some(_) => model.media_tokens(media),
        None => Err("cannot be given a file whose data is missing".to_owned()),
    }
}

/// `messages` with words for each file that `model` does not take, if there is any such.
///
/// # Errors
/// When one of them came with the present turn's `input`, which then cannot be answered.
pub(super) fn described(
    (messages, input): (&[Message], Option<&Message>),
    (id, model): (&str, &dyn Model),
    run: &RunState,
) -> Result<Option<Vec<Message>>, ModelError> {
    let mut media = messages.iter().flat_map(Message::media);
    if media.all(|media| tokens(media, model).is_ok()) {
        return Ok(None);
    }
    check_attachments(input.into_iter().flat_map(Message::media), (id, model))
        .map_err(|problem| ModelError::new(ModelErrorKind::InvalidRequest, problem).unbilled())?;
    let describe = |message: &Message| message.replacing_media(|it| or_words(it, (id, model), run));
    Ok(Some(messages.iter().map(describe).collect()))
}

/// `media` if `model` takes it, and else what the model is told. The user is told too.
pub(super) fn or_words(
    media: &Media,
    (id, model): (&str, &dyn Model),
    run: &RunState,
) -> Result<Media, String> {
    tokens(media, model).map(|_| media.clone()).map_err(|reason| {
        run.warn_once(format!("`{id}` {reason}, so it is only told of {media}"));
        media.left_out(&format!("this model {reason}"))
    })
}
