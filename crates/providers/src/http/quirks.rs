//! How servers depart from the dialect that they speak.

use reqwest::header::{HeaderMap, SERVER};

use super::Api;

/// What one server needs done differently. [`NONE`](Self::NONE) is what most compatible servers
/// accept.
#[derive(Debug, Clone, Copy)]
pub(super) struct Quirks {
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
}

/// How far a Chat Completions server can constrain an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum AnswerFormat {
    /// To a schema, while tools can still be called.
    SchemaWithTools,
    /// To a schema, which shuts out tool calls.
    Schema,
    /// To JSON of any shape, which shuts out tool calls.
    AnyObject,
}

impl Quirks {
    pub(super) const NONE: Self = Self {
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
    };

    /// Adds the ways of a server that shows what it is only in its replies.
    pub(super) fn for_server(mut self, api: Api, headers: &HeaderMap) -> Self {
        if headers.get(SERVER).is_some_and(|server| server == "llama.cpp") {
            self.drops_connections = true;
            self.hides_truncation = api == Api::OpenAiResponses;
        }
        self
    }

    /// Adds OpenAI's own ways, which its models keep behind any gateway.
    pub(super) fn for_model(mut self, host: &str, model: &str) -> Self {
        self.takes_cache_key = host == "api.openai.com";
        self.has_service_tiers = self.takes_cache_key;
        let is_openai = self.takes_cache_key
            || host.ends_with(".openai.azure.com")
            || matches!(
                model.as_bytes(),
                [b'g', b'p', b't', b'-', b'0'..=b'9', ..] | [b'o', b'0'..=b'9', ..]
            );
        if is_openai {
            self.limits_completion_tokens = true;
            self.answer_format = AnswerFormat::SchemaWithTools;
        }
        self
    }
}
