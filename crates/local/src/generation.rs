//! One reply, from its prompt to its last token.

use std::sync::Arc;

use folkmoot_core::{Finish, ModelError, ModelErrorKind, Reply, Usage};
use tokio::sync::mpsc::UnboundedSender;

use crate::Fault;
use crate::chat::{Piece, ReplyReader, Vocabulary};
use crate::engine::{Engine, Job};
use crate::grammar::Grammar;
use crate::net::{History, Reading};
use crate::prefixes::Prefixes;
use crate::sampler::Sampler;

/// Prompt tokens per pass over the weights. Other replies, and a cancellation, wait for a pass.
const PROMPT_STEP: usize = 32;

/// What the caller of a generation hears. It cancels by no longer listening.
pub(crate) enum Update {
    Piece(Piece),
    End(Result<Reply, ModelError>),
}

pub(crate) struct Generation {
    agent: String,
    /// The prompt, and then the reply so far.
    tokens: Vec<u32>,
    prompt_tokens: usize,
    cached_tokens: usize,
    max_reply_tokens: usize,
    history: History,
    vocabulary: Arc<Vocabulary>,
    grammar: Option<Grammar>,
    sampler: Sampler,
    reader: ReplyReader<'static>,
    outcome: Option<Result<Finish, ModelError>>,
    updates: UnboundedSender<Update>,
}

impl Generation {
    /// Does all that needs no weights. It blocks.
    pub(crate) fn new(
        engine: &Engine,
        job: Job,
        updates: UnboundedSender<Update>,
    ) -> Result<Self, ModelError> {
        let prompt = engine.prompt(&job)?;
        let room = engine.room_after(&prompt)?;
        let max_reply_tokens = usize::try_from(job.max_output_tokens).unwrap_or(room).min(room);
        let grammar = engine.grammars.for_job(&job, &engine.vocabulary);
        let pieces = updates.clone();
        let emit = move |piece| drop(pieces.send(Update::Piece(piece)));
        Ok(Self {
            agent: job.agent,
            prompt_tokens: prompt.tokens.len(),
            tokens: prompt.tokens,
            cached_tokens: 0,
            max_reply_tokens,
            history: History::default(),
            vocabulary: Arc::clone(&engine.vocabulary),
            sampler: Sampler::new(job.temperature, engine.steering.clone(), grammar.is_some()),
            reader: ReplyReader::new(job.tools, prompt.opens_thinking && grammar.is_none(), emit),
            grammar,
            outcome: (max_reply_tokens == 0).then_some(Ok(Finish::Truncated)),
            updates,
        })
    }

    pub(crate) fn prompt_tokens(&self) -> usize {
        self.prompt_tokens
    }

    pub(crate) fn has_read_prompt(&self) -> bool {
        self.history.tokens().len() >= self.prompt_tokens
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.updates.is_closed()
    }

    pub(crate) fn is_over(&self) -> bool {
        self.outcome.is_some() || self.is_abandoned()
    }

    /// Takes over as much of the prompt as has been read before, or by the `running` replies.
    pub(crate) fn start(&mut self, prefixes: &mut Prefixes, running: &[Self]) {
        let others = running.iter().map(|other| &other.history);
        self.history = prefixes.take(&self.agent, &self.tokens, others);
        self.cached_tokens = self.history.tokens().len();
    }

    pub(crate) fn next_reading(&mut self) -> Reading<'_> {
        let unread = &self.tokens[self.history.tokens().len()..];
        Reading { tokens: &unread[..unread.len().min(PROMPT_STEP)], history: &mut self.history }
    }

    /// Adds the reply's next token, given the score of each.
    pub(crate) fn pick(&mut self, logits: &mut [f32]) {
        match self.add_token(&mut logits[..self.vocabulary.len()]) {
            Ok(finish) => self.outcome = finish.map(Ok),
            Err(fault) => self.fail(&fault),
        }
    }

    fn add_token(&mut self, logits: &mut [f32]) -> Result<Option<Finish>, Fault> {
        if let Some(grammar) = &mut self.grammar {
            grammar.mask(logits)?;
        }
        let token = self.sampler.pick(logits)?;
        if self.vocabulary.stops().contains(&token) {
            return Ok(Some(Finish::Complete));
        }
        self.reader.push(self.vocabulary.bytes(token));
        self.tokens.push(token);
        if let Some(grammar) = &mut self.grammar
            && grammar.advance(token)?
        {
            return Ok(Some(Finish::Complete));
        }
        Ok((self.sampler.count() >= self.max_reply_tokens).then_some(Finish::Truncated))
    }

    pub(crate) fn fail(&mut self, fault: &Fault) {
        let message = format!("the local model failed: {fault}");
        self.outcome = Some(Err(ModelError::new(ModelErrorKind::Other, message)));
    }

    /// Tells the caller the outcome, and gives the agent's name with what was read for it.
    pub(crate) fn end(self) -> (String, History) {
        if let Some(outcome) = self.outcome {
            let usage = Usage::new(self.prompt_tokens as u64, self.sampler.count() as u64)
                .cached(self.cached_tokens as u64);
            let reply =
                outcome.map(|finish| Reply::new(self.reader.finish()).finish(finish).usage(usage));
            drop(self.updates.send(Update::End(reply)));
        }
        (self.agent, self.history)
    }
}
