//! The messages that are sent, and what each of them weighs.

use folkmoot_core::event::{Compression, Summarised};
use folkmoot_core::text::grouped;
use folkmoot_core::{Media, Message, Part, Role};

/// What a provider adds around each part of a message, in tokens, at most.
const PER_PART: u64 = 16;
/// Cutting a result by less than its notice takes would gain nothing.
const NOTICE_BYTES: usize = 100;

/// The most tokens that `message` can take: one for each byte, and a margin for its framing.
pub fn bound_of(message: &Message) -> u64 {
    message.byte_len() as u64 + PER_PART * message.parts().len() as u64
}

/// What `message` weighs in a window until it is measured.
fn weight_of(message: &Message) -> u64 {
    bound_of(message) + message.media().map(Media::typical_tokens).sum::<u64>()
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
    fixed: Weight,
    /// The sum of all weights, so that a step takes no longer in a long conversation.
    total: Weight,
    /// The tokens in one measured unit. A report rescales all messages by changing this alone.
    scale: f64,
    /// How many leading messages have nothing unmeasured.
    measured_messages: usize,
    /// The position of the present turn's input.
    pub(super) turn_start: usize,
    can_recall: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Facts {
    pub(super) turn: u32,
    weight: Weight,
    /// The message and its tokens before its results were first cut.
    whole: Option<Box<(Message, u64)>>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Weight {
    units: f64,
    unmeasured: u64,
}

impl Weight {
    fn of_bytes(unmeasured: u64) -> Self {
        Self { units: 0.0, unmeasured }
    }

    fn tokens(self, scale: f64) -> u64 {
        (self.units * scale).round() as u64 + self.unmeasured
    }
}

impl Window {
    /// An empty window after `fixed_bytes` of system prompt and tools. With `can_recall`, the model
    /// is told where to find what is cut.
    pub fn new(fixed_bytes: u64, can_recall: bool) -> Self {
        let fixed = Weight::of_bytes(fixed_bytes);
        Self { fixed, total: fixed, scale: 1.0, can_recall, ..Self::default() }
    }

    /// The messages.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The turn of each message, which is 0 for a summary.
    pub fn turns(&self) -> impl Iterator<Item = u32> {
        self.facts.iter().map(|facts| facts.turn)
    }

    /// Notes that the next message is the input of a new turn.
    pub fn begin_turn(&mut self) {
        self.turn_start = self.messages.len();
    }

    /// Forgets the present turn.
    pub fn drop_turn(&mut self) {
        self.messages.truncate(self.turn_start);
        self.facts.truncate(self.turn_start);
        self.add_up();
    }

    /// Adds a message of `turn`.
    pub fn push(&mut self, turn: u32, message: Message) {
        let weight = Weight::of_bytes(weight_of(&message));
        self.total.unmeasured += weight.unmeasured;
        self.facts.push(Facts { turn, weight, whole: None });
        self.messages.push(message);
    }

    /// Notes that the system prompt has grown by `bytes`.
    pub fn add_fixed(&mut self, bytes: u64) {
        self.fixed.unmeasured += bytes;
        self.total.unmeasured += bytes;
    }

    /// Notes that the system prompt and the tools are others now, of `bytes`.
    pub fn set_fixed(&mut self, bytes: u64) {
        self.fixed = Weight::of_bytes(bytes);
        self.add_up();
    }

    /// The size of a request, as the tokens that have been measured and the bytes that have not.
    pub fn size(&self) -> (u64, u64) {
        ((self.total.units * self.scale).round() as u64, self.total.unmeasured)
    }

    /// Takes in that a request with the present messages had `tokens`.
    pub fn measure(&mut self, tokens: u64) {
        let (tokens, (measured, unmeasured)) = (tokens.clamp(1, u32::MAX.into()), self.size());
        // What is new takes the growth, within reason; then all is scaled to the total.
        let share =
            (tokens.saturating_sub(measured) as f64 / unmeasured.max(1) as f64).clamp(0.1, 1.0);
        let units_per_byte = share / self.scale;
        let new = self.facts[self.measured_messages..].iter_mut().map(|facts| &mut facts.weight);
        for weight in new.chain([&mut self.fixed, &mut self.total]) {
            weight.units += std::mem::take(&mut weight.unmeasured) as f64 * units_per_byte;
        }
        self.measured_messages = self.facts.len();
        self.scale = tokens as f64 / self.total.units.max(f64::MIN_POSITIVE);
        if !(1e-100..1e100).contains(&self.scale) {
            let weights = self.facts.iter_mut().map(|facts| &mut facts.weight);
            weights.chain([&mut self.fixed]).for_each(|weight| weight.units *= self.scale);
            self.scale = 1.0;
            self.add_up();
        }
    }

    /// The tokens of the messages at `positions`.
    pub(super) fn weight(&self, positions: impl Iterator<Item = usize>) -> u64 {
        positions.map(|position| self.facts[position].weight.tokens(self.scale)).sum()
    }

    pub(super) fn fixed_weight(&self) -> u64 {
        self.fixed.tokens(self.scale)
    }

    /// The messages before `end`, with their tool results whole again.
    pub(super) fn uncut(&self, end: usize) -> Self {
        let mut uncut = Self::new(0, false);
        for (message, facts) in self.messages.iter().zip(&self.facts).take(end) {
            let present = || (message.clone(), facts.weight.tokens(self.scale));
            let (message, tokens) = facts.whole.as_deref().cloned().unwrap_or_else(present);
            let weight = Weight { units: tokens as f64, unmeasured: 0 };
            uncut.messages.push(message);
            uncut.facts.push(Facts { turn: facts.turn, weight, whole: None });
        }
        uncut
    }

    /// Brings the sums up to date after earlier weights changed.
    fn add_up(&mut self) {
        let weights = || self.facts.iter().map(|facts| facts.weight);
        self.measured_messages = weights().take_while(|weight| weight.unmeasured == 0).count();
        self.total = weights().fold(self.fixed, |sum, weight| Weight {
            units: sum.units + weight.units,
            unmeasured: sum.unmeasured + weight.unmeasured,
        });
    }

    /// Carries out `compression`, and returns how many leading messages it left as they were.
    pub fn apply(&mut self, compression: &Compression) -> usize {
        let mut intact = self.messages.len();
        for (position, keep) in &compression.shrunk {
            if self.shrink(*position, *keep) {
                intact = intact.min(*position);
            }
        }
        if let Some(summary) =
            compression.summary.as_ref().filter(|it| it.before <= self.messages.len())
        {
            self.summarise(summary);
            intact = 0;
        }
        self.add_up();
        intact
    }

    /// Cuts each result of one message to `keep` bytes, and says whether any was longer.
    pub(super) fn shrink(&mut self, position: usize, keep: usize) -> bool {
        let (Some(message), Some(facts)) =
            (self.messages.get_mut(position), self.facts.get_mut(position))
        else {
            return false;
        };
        let is_long = |content: &str| content.len() > keep.saturating_add(NOTICE_BYTES);
        let is_large = |media: &Media| media.typical_tokens() > keep as u64;
        if !message.tool_results().any(|it| is_long(&it.content) || it.media.iter().any(is_large)) {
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
            for media in result.media.extract_if(.., |media| is_large(media)) {
                result.content.extend(["\n", &media.left_out("it was removed to fit the context")]);
            }
            Part::ToolResult(result)
        });
        let (old_bound, shrunk) = (weight_of(message), Message::new(Role::Tool, results));
        // What is kept may be denser than the whole was, so it counts double.
        let share = (2.0 * weight_of(&shrunk) as f64 / old_bound.max(1) as f64).min(1.0);
        let whole = (std::mem::replace(message, shrunk), facts.weight.tokens(self.scale));
        facts.whole.get_or_insert_with(|| Box::new(whole));
        facts.weight = Weight {
            units: facts.weight.units * share,
            unmeasured: facts.weight.unmeasured.min(weight_of(message)),
        };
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
