//! The messages that are sent, and what each of them weighs.

use folkmoot_core::event::{Compression, Summarised};
use folkmoot_core::text::grouped;
use folkmoot_core::{Message, Part, Role};

/// What a provider adds around each part of a message, in tokens, at most.
const PER_PART: u64 = 16;
/// Cutting a result by less than its notice takes would gain nothing.
const NOTICE_BYTES: usize = 100;

/// The most tokens that `message` can take: one for each byte, and a margin for its framing.
pub fn bound_of(message: &Message) -> u64 {
    message.byte_len() as u64 + PER_PART * message.parts().len() as u64
}

/// The messages of an agent's next request.
///
/// A message first weighs its [bound](bound_of). When the provider reports a request's size, that
/// is shared out, so what it has seen weighs about what it really takes.
#[derive(Debug, Clone, Default)]
pub struct Window {
    pub(super) messages: Vec<Message>,
    pub(super) facts: Vec<Facts>,
    /// The system prompt, tools and pins.
    pub(super) fixed: Weight,
    /// The position of the present turn's input.
    pub(super) turn_start: usize,
    can_recall: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Facts {
    pub(super) turn: u32,
    pub(super) weight: Weight,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Weight {
    measured: u64,
    unmeasured: u64,
}

impl Weight {
    pub(super) fn total(self) -> u64 {
        self.measured + self.unmeasured
    }
}

impl Window {
    /// An empty window after `fixed_bytes` of system prompt and tools. With `can_recall`, the model
    /// is told where to find what is cut.
    pub fn new(fixed_bytes: u64, can_recall: bool) -> Self {
        Self {
            fixed: Weight { measured: 0, unmeasured: fixed_bytes },
            can_recall,
            ..Self::default()
        }
    }

    /// The messages.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Notes that the next message is the input of a new turn.
    pub fn begin_turn(&mut self) {
        self.turn_start = self.messages.len();
    }

    /// Forgets the present turn.
    pub fn drop_turn(&mut self) {
        self.messages.truncate(self.turn_start);
        self.facts.truncate(self.turn_start);
    }

    /// Adds a message of `turn`.
    pub fn push(&mut self, turn: u32, message: Message) {
        self.facts
            .push(Facts { turn, weight: Weight { measured: 0, unmeasured: bound_of(&message) } });
        self.messages.push(message);
    }

    /// Notes that the system prompt has grown by `bytes`.
    pub fn add_fixed(&mut self, bytes: u64) {
        self.fixed.unmeasured += bytes;
    }

    /// The size of a request, as the tokens that have been measured and the bytes that have not.
    pub fn size(&self) -> (u64, u64) {
        let weights = self.facts.iter().map(|facts| facts.weight).chain([self.fixed]);
        weights.fold((0, 0), |(measured, unmeasured), it| {
            (measured + it.measured, unmeasured + it.unmeasured)
        })
    }

    /// Takes in that a request with the present messages had `tokens`.
    pub fn measure(&mut self, tokens: u64) {
        let (measured, unmeasured) = self.size();
        // What is new takes the growth, within reason; then all is scaled to the total.
        let new_share =
            (tokens.saturating_sub(measured) as f64 / unmeasured.max(1) as f64).clamp(0.1, 1.0);
        let scale = tokens.min(u32::MAX.into()) as f64
            / (measured as f64 + new_share * unmeasured as f64).max(1.0);
        for weight in self.facts.iter_mut().map(|facts| &mut facts.weight).chain([&mut self.fixed])
        {
            let estimate = (weight.measured as f64 + new_share * weight.unmeasured as f64) * scale;
            *weight = Weight { measured: estimate.round() as u64, unmeasured: 0 };
        }
    }

    /// Carries out `compression`, and returns how many leading messages it left as they were.
    pub fn apply(&mut self, compression: &Compression) -> usize {
        let mut intact = self.messages.len();
        for (position, keep) in &compression.shrunk {
            if self.shrink(*position, *keep) {
                intact = intact.min(*position);
            }
        }
        match &compression.summary {
            Some(summary) if summary.before <= self.messages.len() => {
                self.summarise(summary);
                0
            }
            _ => intact,
        }
    }

    /// Cuts each result of one message to `keep` bytes, and says whether any was longer.
    pub(super) fn shrink(&mut self, position: usize, keep: usize) -> bool {
        let (Some(message), Some(facts)) =
            (self.messages.get_mut(position), self.facts.get_mut(position))
        else {
            return false;
        };
        let is_long = |content: &str| content.len() > keep.saturating_add(NOTICE_BYTES);
        if !message.tool_results().any(|result| is_long(&result.content)) {
            return false;
        }
        let hint = if self.can_recall {
            format!("; recall turn {} for all", facts.turn)
        } else {
            String::new()
        };
        let results = message.tool_results().cloned().map(|mut result| {
            if is_long(&result.content) {
                let end = result.content.floor_char_boundary(keep);
                let notice =
                    format!("\n[cut to {} bytes to fit the context{hint}]", grouped(end as u64));
                result.content.replace_range(end.., &notice);
            }
            Part::ToolResult(result)
        });
        let (old_bound, shrunk) = (bound_of(message), Message::new(Role::Tool, results));
        // What is kept may be denser than the whole was, so it counts double.
        let share = |tokens: u64| {
            tokens.min(tokens.saturating_mul(2 * bound_of(&shrunk)) / old_bound.max(1))
        };
        facts.weight = Weight {
            measured: share(facts.weight.measured),
            unmeasured: facts.weight.unmeasured.min(bound_of(&shrunk)),
        };
        *message = shrunk;
        true
    }

    fn summarise(&mut self, Summarised { before, text, .. }: &Summarised) {
        let old =
            std::mem::take(&mut self.messages).into_iter().zip(std::mem::take(&mut self.facts));
        let turn_start = self.turn_start;
        let hint = if self.can_recall { " `recall` gives any turn whole." } else { "" };
        self.push(
            0,
            Message::user(format!("A summary of our conversation so far follows.{hint}\n\n{text}")),
        );
        self.push(0, Message::assistant("Understood."));
        for (position, (message, facts)) in old.enumerate() {
            if position == turn_start {
                self.turn_start = self.messages.len();
            }
            if position == turn_start || position >= *before {
                self.messages.push(message);
                self.facts.push(facts);
            }
        }
    }
}
