//! A loaded model, and the loop that makes a reply. Everything here blocks.

use folkmoot_core::model::{Measure, OutputSchema};
use folkmoot_core::text::{grouped, json_len};
use folkmoot_core::{Finish, Message, ModelError, ModelErrorKind, Reply, Request, ToolSpec, Usage};
use parking_lot::Mutex;
use rayon::ThreadPool;
use tokio_util::sync::CancellationToken;

use crate::chat::{ChatTemplate, Piece, ReplyReader, Vocabulary};
use crate::grammar::Grammars;
use crate::net::{History, Llama};
use crate::prefixes::Prefixes;
use crate::sampler::{Sampler, Steering};
use crate::{Fault, worker};

/// Prompt tokens per pass over the weights, which is also how often cancellation is noticed.
const BATCH: usize = 32;

/// The memory that agents' histories may take between their turns.
const PREFIX_BYTES: usize = 1 << 30;

/// Models smaller than this loop and ramble unless they are steered.
const TINY_PARAMETERS: usize = 500_000_000;

/// A [`Request`] that can move to another thread. Messages share their content.
#[derive(Default)]
pub(crate) struct Job {
    pub(crate) agent: String,
    pub(crate) system: String,
    pub(crate) messages: Vec<Message>,
    pub(crate) tools: Vec<ToolSpec>,
    pub(crate) schema: Option<OutputSchema>,
    pub(crate) max_output_tokens: u64,
    pub(crate) temperature: Option<f64>,
    /// Whether a model that can do either should think first.
    pub(crate) thinks: Option<bool>,
}

impl From<&Request<'_>> for Job {
    fn from(request: &Request<'_>) -> Self {
        Self {
            agent: request.agent.to_owned(),
            system: request.system.to_owned(),
            messages: request.messages.to_vec(),
            tools: request.tools.to_vec(),
            schema: request.schema.cloned(),
            max_output_tokens: request.max_output_tokens,
            temperature: request.sampling_temperature(),
            thinks: request.reasoning.map(|it| it != folkmoot_core::Reasoning::Off),
        }
    }
}

struct Prompt {
    tokens: Vec<u32>,
    /// Some templates write the opening `<think>` themselves.
    opens_thinking: bool,
}

pub(crate) struct Engine {
    net: Llama,
    vocabulary: Vocabulary,
    template: ChatTemplate,
    grammars: Grammars,
    steering: Option<Steering>,
    threads: ThreadPool,
    /// Locked for a whole generation, so one that was cancelled ends before the next begins.
    prefixes: Mutex<Prefixes>,
}

impl Engine {
    pub(crate) fn new(
        net: Llama,
        vocabulary: Vocabulary,
        template: ChatTemplate,
        threads: ThreadPool,
    ) -> Self {
        let steering = (net.parameters() < TINY_PARAMETERS).then(|| Steering::new(&vocabulary));
        let prefixes = Mutex::new(Prefixes::new(PREFIX_BYTES / net.history_bytes_per_token()));
        Self {
            net,
            vocabulary,
            template,
            grammars: Grammars::default(),
            steering,
            threads,
            prefixes,
        }
    }

    pub(crate) fn measure(&self, job: &Job) -> Result<Measure, ModelError> {
        let tokens = self.prompt(job)?.tokens.len();
        Ok(Measure::new(tokens as u64).context_window(self.net.context_window() as u64))
    }

    pub(crate) fn generate(
        &self,
        job: &Job,
        cancel: &CancellationToken,
        emit: &mut (dyn FnMut(Piece) + Send),
    ) -> Result<Reply, ModelError> {
        let prompt = self.prompt(job)?;
        if prompt.tokens.len() >= self.net.context_window() {
            return Err(self.overflow(&format!("{} tokens", grouped(prompt.tokens.len() as u64))));
        }
        let mut prefixes = self.prefixes.lock();
        let mut history = prefixes.take(&job.agent, &prompt.tokens);
        let reply = self.threads.install(|| self.reply(job, &prompt, &mut history, cancel, emit));
        prefixes.keep(&job.agent, history);
        reply.map_err(|fault| {
            ModelError::new(ModelErrorKind::Other, format!("the local model failed: {fault}"))
        })
    }

    fn prompt(&self, job: &Job) -> Result<Prompt, ModelError> {
        // Tokenizing megabytes takes many seconds, and this much cannot fit however it is cut.
        let bytes = job.system.len()
            + job.messages.iter().map(|message| message.text().len()).sum::<usize>()
            + job
                .messages
                .iter()
                .flat_map(Message::tool_results)
                .map(|r| r.content.len())
                .sum::<usize>()
            + json_len(&job.tools);
        if bytes > self.net.context_window() * self.vocabulary.longest_token() {
            return Err(self.overflow(&format!("{} bytes", grouped(bytes as u64))));
        }
        let refused = |fault: Fault| {
            let message = format!("the model's chat template refuses this conversation: {fault}");
            ModelError::new(ModelErrorKind::InvalidRequest, message).unbilled()
        };
        let text =
            self.template.render(job, &|text| self.vocabulary.quote(text)).map_err(refused)?;
        let tokens = self.vocabulary.encode(&text).map_err(refused)?;
        if tokens.is_empty() {
            return Err(refused("it makes an empty prompt".into()));
        }
        Ok(Prompt { tokens, opens_thinking: text.trim_end().ends_with("<think>") })
    }

    fn overflow(&self, size: &str) -> ModelError {
        let window = grouped(self.net.context_window() as u64);
        let message = format!(
            "the prompt has {size}, and the local model's context window holds {window} tokens of \
             prompt and reply. Shorten the prompt, or use a model with a larger window"
        );
        ModelError::new(ModelErrorKind::ContextOverflow, message).unbilled()
    }

    fn reply(
        &self,
        job: &Job,
        prompt: &Prompt,
        history: &mut History,
        cancel: &CancellationToken,
        emit: &mut (dyn FnMut(Piece) + Send),
    ) -> Result<Reply, Fault> {
        let cached = history.tokens().len();
        let room = self.net.context_window() - prompt.tokens.len();
        let limit = usize::try_from(job.max_output_tokens).map_or(room, |asked| asked.min(room));
        let mut grammar = self.grammars.for_job(job, &self.vocabulary);
        let mut sampler = Sampler::new(job.temperature, self.steering.as_ref(), grammar.is_some());
        let mut reader =
            ReplyReader::new(&job.tools, prompt.opens_thinking && grammar.is_none(), emit);

        let mut unread = prompt.tokens[cached..].to_vec();
        let mut finish = Finish::Truncated;
        while sampler.count() < limit {
            let mut logits = self.read(&unread, history, cancel)?;
            logits.truncate(self.vocabulary.len());
            if let Some(grammar) = &mut grammar {
                grammar.mask(&mut logits)?;
            }
            let token = sampler.pick(&mut logits)?;
            let mut is_last = self.vocabulary.stops().contains(&token);
            if !is_last {
                reader.push(self.vocabulary.bytes(token));
                is_last = grammar.as_mut().map_or(Ok(false), |grammar| grammar.advance(token))?;
            }
            if is_last {
                finish = Finish::Complete;
                break;
            }
            unread = vec![token];
        }
        let usage = Usage::new(prompt.tokens.len() as u64, sampler.count() as u64);
        Ok(Reply::new(reader.finish()).finish(finish).usage(usage.cached(cached as u64)))
    }

    /// Adds `tokens` to `history`, and scores every token that could follow.
    fn read(
        &self,
        tokens: &[u32],
        history: &mut History,
        cancel: &CancellationToken,
    ) -> Result<Vec<f32>, Fault> {
        let mut state = Vec::new();
        for batch in tokens.chunks(BATCH) {
            if cancel.is_cancelled() {
                return Err(worker::cancelled().into());
            }
            state = self.net.read(batch, history)?;
        }
        self.net.logits(&state)
    }
}
