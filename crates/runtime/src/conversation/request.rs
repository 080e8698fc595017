//! The next request of a conversation, and its size.

use std::sync::Arc;

use folkmoot_cognition::context::{Limits, Plan};
use folkmoot_core::Request;
use folkmoot_core::event::{ModelRequested, Place};
use folkmoot_core::model::OutputSchema;

use super::state::Conversation;
use crate::digest;

/// The size of a request, in the ways that the budget and the window need it.
#[derive(Default)]
pub(crate) struct Size {
    /// Its bytes, margins included.
    pub(crate) bytes: u64,
    /// A tighter bound for the model that has reported on most of it.
    pub(crate) anchored: Option<(Arc<str>, u64)>,
    /// The tokens of what has been measured, and the bytes of the rest.
    pub(crate) estimate: (u64, u64),
    /// How many leading messages that model has reported on.
    pub(crate) reported_messages: usize,
    pub(crate) has_unknown_part: bool,
    pub(crate) has_media: bool,
}

impl Conversation {
    pub(crate) fn request(&self) -> Request<'_> {
        let agent = &self.description.agent;
        let mut request = Request::new(self.messages())
            .system(&self.system)
            .tools(self.changed_tools().unwrap_or(&agent.tools))
            .max_output_tokens(self.output_limit())
            .temperature(agent.temperature);
        request.memo = Some(&self.memo);
        request
    }

    /// The request as the journal holds it: only what the journal lacks. It has no place yet.
    pub(crate) fn intent(&self, model: &str, schema: Option<&OutputSchema>) -> ModelRequested {
        let (place, kept) = (Place::new(0, 0, None), self.journaled.0);
        let (digest, added) = (self.digest(schema), self.messages()[kept..].to_vec());
        let mut intent =
            ModelRequested::new(0, place, model.into(), digest, kept, added, schema.cloned());
        intent.pins =
            Some(self.pins.active()).filter(|pins| *pins != self.journaled.1).map(Vec::from);
        intent
    }

    pub(crate) fn digest(&self, schema: Option<&OutputSchema>) -> String {
        let schema = schema.map(|output| output.schema.to_string()).unwrap_or_default();
        let so_far = self.description.digest.rotate_left(1) ^ self.totals().0;
        format!("{:016x}", digest::mix(so_far, &[self.pinned_text(), &schema]))
    }

    pub(crate) fn size(&self) -> Size {
        let bound = self.totals().1;
        Size {
            bytes: self.fixed_bound() + bound,
            anchored: self.anchor.as_ref().map(|anchor| {
                (Arc::clone(&anchor.model), anchor.tokens.saturating_add(bound - anchor.bound))
            }),
            estimate: self.window.size(),
            reported_messages: self
                .anchor
                .as_ref()
                .filter(|_| self.has_media)
                .map_or(0, |anchor| {
                    self.running.partition_point(|(_, bound)| *bound <= anchor.bound)
                }),
            has_unknown_part: self.has_unknown_part,
            has_media: self.has_media,
        }
    }

    /// How to make the next request fit, if it does not.
    pub(crate) fn plan(&self) -> Option<(Plan, Limits)> {
        let proven = self.refused_tokens.map(|tokens| tokens / 3 * 2);
        let window = self.context_window().into_iter().chain(proven).min()?;
        let window = window >> self.turn.as_ref().map_or(0, |turn| turn.summary_overflows);
        let limits =
            Limits::of_window(window, self.output_limit()).under_pressure(self.was_compressed);
        Some((self.window.plan(limits)?, limits))
    }

    fn output_limit(&self) -> u64 {
        self.description.agent.max_output_tokens.unwrap_or(Request::DEFAULT_MAX_OUTPUT_TOKENS)
    }

    fn pinned_text(&self) -> &str {
        &self.system[self.description.agent.system.len()..]
    }
}
