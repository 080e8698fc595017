//! The images and PDFs in an event, for a journal that stores each once.

use std::slice;

use super::Event;
use crate::{Media, Message};

impl Event {
    /// The images and PDFs that it holds.
    pub fn media(&self) -> impl Iterator<Item = &Media> {
        let (messages, files): (&[Message], &[Media]) = match self {
            Self::RunStarted(started) => (&[], &started.attachments),
            Self::TurnStarted(started) => (slice::from_ref(&started.input), &[]),
            Self::ModelRequested(request) => (&request.added, &[]),
            Self::ModelReplied(replied) => (slice::from_ref(&replied.message), &[]),
            Self::ToolFinished(finished) => (&[], &finished.result.media),
            _ => (&[], &[]),
        };
        messages.iter().flat_map(Message::media).chain(files)
    }

    /// Puts what `replace` gives in the place of each of its [`media`](Self::media).
    #[doc(hidden)]
    pub fn replace_media(&mut self, mut replace: impl FnMut(&Media) -> Media) {
        let (messages, files): (&mut [Message], &mut [Media]) = match self {
            Self::RunStarted(started) => (&mut [], &mut started.attachments),
            Self::TurnStarted(started) => (slice::from_mut(&mut started.input), &mut []),
            Self::ModelRequested(request) => (&mut request.added, &mut []),
            Self::ModelReplied(replied) => (slice::from_mut(&mut replied.message), &mut []),
            Self::ToolFinished(finished) => (&mut [], &mut finished.result.media),
            _ => return,
        };
        messages.iter_mut().for_each(|it| *it = it.replacing_media(|media| Ok(replace(media))));
        files.iter_mut().for_each(|media| *media = replace(media));
    }
}
