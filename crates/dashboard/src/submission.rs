//! A request for a team, whichever protocol it came in.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use folkmoot::app::{Attendance, Claim, Launcher, Remembered, Slot, TeamFile, Ticket, attach_from};
use folkmoot::text::excerpt;
use folkmoot::{Media, Message};

use crate::api::App;
use crate::caller::Caller;
use crate::problem::{Problem, Result};

const MAX_FILES: usize = 100;
const MAX_THREAD_BYTES: usize = 150;

/// What is asked: text, and the files that came with it. None is ever read from the server's disk.
#[derive(Debug, Default)]
pub(crate) struct Content {
    pub(crate) text: String,
    /// The text files, and the names of the others. They follow the text.
    attached: String,
    media: Vec<Media>,
    files: usize,
}

impl Content {
    pub(crate) fn add_text(&mut self, text: &str) {
        if !self.text.is_empty() {
            self.text.push_str("\n\n");
        }
        self.text.push_str(text);
    }

    pub(crate) fn add_file(&mut self, name: Option<&str>, bytes: &[u8]) -> Result<()> {
        self.files += 1;
        if self.files > MAX_FILES {
            return Err(Problem::bad_input(format!(
                "a message takes at most {MAX_FILES} files; send fewer"
            )));
        }
        let name = name.map_or_else(
            || format!("attachment-{}", self.files),
            |it| excerpt(it, 200).replace(char::is_control, " "),
        );
        self.media.extend(attach_from(&mut self.attached, bytes, &name)?);
        Ok(())
    }

    pub(crate) fn add_encoded(&mut self, name: Option<&str>, data: &str) -> Result<()> {
        self.add_file(name, &decode(data)?)
    }

    pub(crate) fn into_message(self) -> Message {
        Message::user((self.text + &self.attached).trim_start_matches('\n')).with_media(self.media)
    }
}

/// `data` is base64, by itself or in a `data:` URL.
pub(crate) fn decode(data: &str) -> Result<Vec<u8>> {
    let lenient =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let encoded = data
        .strip_prefix("data:")
        .and_then(|it| it.split_once(";base64,"))
        .map_or(data, |(_, it)| it);
    let encoded: String = encoded.split_ascii_whitespace().collect();
    GeneralPurpose::new(&base64::alphabet::STANDARD, lenient).decode(encoded).map_err(|_| {
        Problem::bad_input(
            "a file must come as base64 or as a `data:` URL, since this server fetches nothing",
        )
    })
}

/// All that a caller may choose of a new run.
#[derive(Debug, Default)]
pub(crate) struct Submission {
    pub(crate) content: Content,
    pub(crate) thread: Option<String>,
    pub(crate) labels: BTreeMap<String, String>,
}

impl App {
    /// Starts `team` for `caller`. The server's own labels and budgets are in `launcher`, and stay.
    pub(crate) async fn submit(
        &self,
        (caller, team): (&Caller, TeamFile),
        Submission { content, thread, labels }: Submission,
        launcher: Launcher,
        place: (Slot, Attendance),
    ) -> Result<Ticket> {
        if thread
            .as_ref()
            .is_some_and(|name| name.trim().is_empty() || name.len() > MAX_THREAD_BYTES)
        {
            return Err(Problem::bad_input(format!(
                "a thread takes a name of 1 to {MAX_THREAD_BYTES} bytes"
            )));
        }
        let launcher = labels
            .into_iter()
            .fold(caller.own(launcher), |it, (key, value)| it.label_unless_set(key, value));
        let launcher =
            thread.iter().map(|name| caller.scoped(name)).fold(launcher, Launcher::thread);
        let message = content.into_message();
        let launcher = launcher.attachments(message.media().cloned());
        Ok(self.service.launch(place, launcher, |it| it.start(team, message.text())).await?)
    }
}

/// What came of the same request before, if `claim` knows its key.
pub(crate) fn earlier<'a>(
    claim: Option<&'a Claim>,
    digest: &str,
) -> Result<Option<&'a Remembered>> {
    match claim.and_then(|claim| claim.earlier.as_ref()) {
        Some(earlier) if earlier.digest != digest => Err(Problem::conflict(
            "this Idempotency-Key came with another request; use a new key for each",
        )),
        earlier => Ok(earlier),
    }
}
