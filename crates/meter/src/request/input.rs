//! A bound on the input tokens of a request.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use folkmoot_core::media::Extent;
use folkmoot_core::{Media, Usage};
use folkmoot_providers::http::Api;
use folkmoot_providers::http::relay::Relay;
use parking_lot::Mutex;

use super::contents::{Contents, File, Size};

/// For what a chat template puts around a conversation.
const PER_REQUEST: u64 = 64;
/// What OpenAI's dearest model makes of an image at its full size.
const MOST_IMAGE_TOKENS: u64 = 36_000;
const LARGEST_IMAGE: Extent = Extent::Pixels { width: 8_000, height: 8_000 };

/// The most tokens of each reply and item that OpenAI keeps, by its id.
#[derive(Debug, Default)]
pub(crate) struct StoredItems(Mutex<HashMap<String, u64>>);

impl StoredItems {
    /// Takes in the ids of a reply of Responses.
    pub(crate) fn learn(&self, reply: &str, usage: Usage) {
        let ids = reply
            .split("\"id\":")
            .skip(1)
            .filter_map(|rest| rest.trim_start().strip_prefix('"')?.split_once('"'));
        let tokens = |id: &str| {
            if id.starts_with("resp") { usage.total_tokens() } else { usage.output_tokens }
        };
        self.0.lock().extend(ids.map(|(id, _)| (id.to_owned(), tokens(id))));
    }
}

/// The most tokens of each piece of a request; `None` for one that cannot be measured.
#[derive(Debug)]
pub(crate) struct InputBound {
    setup: Option<u64>,
    messages: Vec<Option<u64>>,
    rest: Option<u64>,
}

impl Contents {
    /// Whether [`measure`](Self::measure) blocks.
    pub(crate) fn has_files(&self) -> bool {
        self.messages.iter().chain([&self.setup]).any(|size| !size.files.is_empty())
    }

    pub(crate) fn text_bytes(&self) -> u64 {
        self.messages.iter().chain([&self.setup, &self.rest]).map(|size| size.text_bytes).sum()
    }

    pub(crate) fn measure(&self, api: Api, relay: &Relay, stored: &StoredItems) -> InputBound {
        let tokens = |size: &Size| {
            let files = size.files.iter().map(|file| file_tokens(file, api, relay));
            let items = size.stored.iter().map(|id| stored.0.lock().get(id).copied());
            files
                .chain(items)
                .try_fold(size.text_bytes, |sum, tokens| Some(sum.saturating_add(tokens?)))
        };
        InputBound {
            setup: tokens(&self.setup),
            messages: self.messages.iter().map(tokens).collect(),
            rest: tokens(&self.rest),
        }
    }
}

impl InputBound {
    /// The bound on all of it, given the tokens that were `reported` for so many of its first messages.
    pub(crate) fn total(&self, reported: Option<(usize, u64)>) -> Option<u64> {
        let from = |count: usize, start: Option<u64>| {
            let mut pieces = self.messages.iter().skip(count).copied().chain([start, self.rest]);
            pieces.try_fold(PER_REQUEST, |sum, tokens| Some(sum.saturating_add(tokens?)))
        };
        from(0, self.setup)
            .into_iter()
            .chain(reported.and_then(|(count, tokens)| from(count, Some(tokens))))
            .min()
    }
}

fn file_tokens(file: &File, api: Api, relay: &Relay) -> Option<u64> {
    let read = |base64: &String| {
        // Google's own clients write the alphabet for addresses.
        let standard = base64.trim_end_matches('=').replace('-', "+").replace('_', "/");
        folkmoot_media::read("", &BASE64_STANDARD_NO_PAD.decode(standard).ok()?).ok()
    };
    let unseen = || file.is_image.then(|| Media::new("", "image/png", LARGEST_IMAGE, &[]));
    let media = file.base64.as_ref().and_then(read).or_else(unseen)?;
    let tokens = relay.media_tokens(&media)?;
    Some(match media.extent() {
        // Its highest resolution costs twice the usual one.
        _ if api == Api::Gemini => 2 * tokens,
        Extent::Pixels { width, height } if file.has_free_detail => {
            let patches = u64::from(width.div_ceil(32)) * u64::from(height.div_ceil(32));
            tokens.max((patches * 5 / 2).min(MOST_IMAGE_TOKENS))
        }
        _ => tokens,
    })
}
