//! How servers depart from the dialect that they speak.

use reqwest::header::{HeaderMap, SERVER};

use super::Api;
use super::abilities::{Abilities, Note};
use super::effort::Effort;
use super::endpoint::Endpoint;

/// What one server needs done differently. [`NONE`](Self::NONE) is what most compatible servers
/// accept.
#[derive(Debug, Clone, Copy)]
pub(super) struct Quirks {
    /// What the model itself takes, at any server.
    pub model: Abilities,
    /// The limit is `max_completion_tokens`. Other servers may ignore that name, and then the
    /// budget would not hold.
    pub limits_completion_tokens: bool,
    /// Requests may be grouped for the cache with `prompt_cache_key`.
    pub takes_cache_key: bool,
    /// A request that names no `service_tier` gets the account's, which may cost double.
    pub has_service_tiers: bool,
    pub answer_format: AnswerFormat,
    /// It reports a stream's usage unasked, and refuses to be asked.
    pub refuses_stream_options: bool,
    /// Call ids are exactly nine letters or digits.
    pub nine_character_ids: bool,
    /// The model must speak between a tool's result and the user.
    pub refuses_user_after_tool: bool,
    /// Every assistant message needs `reasoning_content`, if only an empty one.
    pub requires_reasoning: bool,
    /// `usage.cost` is the call's price in US dollars.
    pub reports_cost: bool,
    /// It offers to keep a connection, and closes it after a stream. The next request could be
    /// lost on it, and would be charged.
    pub drops_connections: bool,
    /// It calls a reply complete that the output limit cut short.
    pub hides_truncation: bool,
    /// It cuts a prompt that does not fit its window, and says nothing.
    pub cuts_prompts: bool,
    pub takes_pdfs: bool,
    /// It has not turned out to lack the dialect's route for counting tokens.
    pub counts_tokens: bool,
    /// It refuses a higher output limit.
    pub output_limit: u64,
    /// The output limit of an agent that sets none.
    pub default_output_tokens: Option<u64>,
    /// It refuses thinking that was made under another prompt, unless it is told to drop that.
    pub binds_thinking: bool,
    /// It has refused tools beside reasoning.
    pub tools_need_no_reasoning: bool,
    /// Every call bears the surcharge for a region.
    pub is_regional: bool,
    /// It is Google's Vertex AI, which has routes of its own.
    pub is_vertex: bool,
}

/// How far a server can constrain an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum AnswerFormat {
    /// To a schema, while tools can still be called.
    SchemaWithTools,
    /// To a schema, which shuts out tool calls.
    Schema,
    /// To JSON of any shape, which shuts out tool calls.
    AnyObject,
    /// Not at all, in any dialect.
    Unconstrained,
}

impl Quirks {
    pub(super) const NONE: Self = Self {
        model: Abilities::UNKNOWN,
        limits_completion_tokens: false,
        takes_cache_key: false,
        has_service_tiers: false,
        answer_format: AnswerFormat::Schema,
        refuses_stream_options: false,
        nine_character_ids: false,
        refuses_user_after_tool: false,
        requires_reasoning: false,
        reports_cost: false,
        drops_connections: false,
        hides_truncation: false,
        cuts_prompts: false,
        takes_pdfs: true,
        counts_tokens: true,
        output_limit: u64::MAX,
        default_output_tokens: None,
        binds_thinking: false,
        tools_need_no_reasoning: false,
        is_regional: false,
        is_vertex: false,
    };

    /// Adds the ways of a server that shows what it is only in its replies.
    pub(super) fn for_server(mut self, api: Api, headers: &HeaderMap) -> Self {
        if headers.get(SERVER).is_some_and(|server| server == "llama.cpp") {
            self.drops_connections = true;
            self.hides_truncation = api == Api::OpenAiResponses;
        }
        self
    }

    /// Adds the ways of the host at `endpoint`, and those that `model` keeps behind any gateway.
    pub(super) fn for_model(mut self, api: Api, endpoint: &Endpoint, model: &str) -> Self {
        self.model = Abilities::of(model);
        self.takes_cache_key = endpoint.is_openai();
        self.has_service_tiers = endpoint.is_openai();
        (self.is_regional, self.is_vertex) = (endpoint.is_regional(), endpoint.is_vertex());
        if endpoint.is_openai() || endpoint.is_azure() || self.model.has(Note::OpenAi) {
            self.limits_completion_tokens = true;
            self.answer_format = AnswerFormat::SchemaWithTools;
        }
        if self.model.has(Note::NoSchema) {
            self.answer_format = AnswerFormat::Unconstrained;
        }
        if !self.takes_pdfs || (endpoint.is_azure() && api == Api::OpenAiChat) {
            self.model.max_pages = 0;
        }
        if api == Api::Gemini && !self.model.has(Note::ThinkingBudget) {
            self.model.efforts = self.model.efforts.without(Effort::None);
        }
        self
    }
}
