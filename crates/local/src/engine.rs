//! A loaded model, and the prompts that it is given. Everything here blocks.

use std::sync::Arc;

use folkmoot_core::model::{Measure, OutputSchema};
use folkmoot_core::text::{grouped, json_len};
use folkmoot_core::{Message, ModelError, ModelErrorKind, Request, ToolSpec};
use rayon::ThreadPool;

use crate::Fault;
use crate::chat::{ChatTemplate, Vocabulary};
use crate::grammar::Grammars;
use crate::net::Llama;
use crate::sampler::Steering;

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

pub(crate) struct Prompt {
    pub(crate) tokens: Vec<u32>,
    /// Some templates write the opening `<think>` themselves.
    pub(crate) opens_thinking: bool,
}

pub(crate) struct Engine {
    pub(crate) net: Llama,
    pub(crate) vocabulary: Arc<Vocabulary>,
    pub(crate) grammars: Grammars,
    pub(crate) steering: Option<Arc<Steering>>,
    pub(crate) threads: ThreadPool,
    template: ChatTemplate,
}

impl Engine {
    pub(crate) fn new(
        net: Llama,
        vocabulary: Vocabulary,
        template: ChatTemplate,
        threads: ThreadPool,
    ) -> Self {
        let is_tiny = net.parameters() < TINY_PARAMETERS;
        let steering = is_tiny.then(|| Arc::new(Steering::new(&vocabulary)));
        let vocabulary = Arc::new(vocabulary);
        Self { net, vocabulary, grammars: Grammars::default(), steering, threads, template }
    }

    pub(crate) fn measure(&self, job: &Job) -> Result<Measure, ModelError> {
        let tokens = self.prompt(job)?.tokens.len();
        Ok(Measure::new(tokens as u64).context_window(self.net.context_window() as u64))
    }

    /// The tokens that the context window leaves for a reply, which are at least one.
    pub(crate) fn room_after(&self, prompt: &Prompt) -> Result<usize, ModelError> {
        match self.net.context_window().saturating_sub(prompt.tokens.len()) {
            0 => Err(self.overflow(&format!("{} tokens", grouped(prompt.tokens.len() as u64)))),
            room => Ok(room),
        }
    }

    pub(crate) fn prompt(&self, job: &Job) -> Result<Prompt, ModelError> {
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
}
