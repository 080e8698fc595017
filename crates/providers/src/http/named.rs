//! The providers that need no set-up but a key.

use super::Api;
use super::quirks::{AnswerFormat, Quirks};

/// A provider that is known by name. [`HttpProvider::named`](super::HttpProvider::named) sets one
/// up.
#[derive(Debug)]
pub struct NamedProvider {
    name: &'static str,
    key_variables: &'static [&'static str],
    default_model: &'static str,
    pub(super) api: Api,
    pub(super) base_url: &'static str,
    pub(super) base_url_variable: &'static str,
    pub(super) quirks: Quirks,
}

impl NamedProvider {
    /// The part before the slash in `provider/model`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The variables that may hold its key; the first that is set is used. None for a provider
    /// that needs no key.
    pub fn key_variables(&self) -> &'static [&'static str] {
        self.key_variables
    }

    /// The variable that moves it to another address.
    pub fn base_url_variable(&self) -> &'static str {
        self.base_url_variable
    }

    /// The dialect that it speaks at any address.
    #[doc(hidden)]
    pub fn api(&self) -> Api {
        self.api
    }

    /// A cheap mainstream model with a known price, without the provider's name.
    pub fn default_model(&self) -> &'static str {
        self.default_model
    }

    /// Whether it runs on the user's own machines, and so costs nothing.
    pub(super) fn is_self_hosted(&self) -> bool {
        self.key_variables.is_empty()
    }
}

/// The providers that are known by name, in order of preference.
pub fn named_providers() -> &'static [NamedProvider] {
    &NAMED
}

static NAMED: [NamedProvider; 8] = [
    NamedProvider {
        name: "openai",
        key_variables: &["OPENAI_API_KEY"],
        default_model: "gpt-5.4-mini",
        // At OpenAI's own host it is Responses, through which alone current models take tools.
        api: Api::OpenAiChat,
        base_url: "https://api.openai.com/v1",
        base_url_variable: "OPENAI_BASE_URL",
        // Its variable often points at some other server: see `Quirks::for_model`.
        quirks: Quirks::NONE,
    },
    NamedProvider {
        name: "anthropic",
        key_variables: &["ANTHROPIC_API_KEY"],
        default_model: "claude-haiku-5-5",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com/v1",
        base_url_variable: "ANTHROPIC_BASE_URL",
        quirks: Quirks::NONE,
    },
    NamedProvider {
        name: "gemini",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        default_model: "gemini-3.5-flash-lite",
        api: Api::Gemini,
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        base_url_variable: "GOOGLE_GEMINI_BASE_URL",
        quirks: Quirks::NONE,
    },
    NamedProvider {
        name: "deepseek",
        key_variables: &["DEEPSEEK_API_KEY"],
        default_model: "deepseek-flash",
        api: Api::OpenAiChat,
        base_url: "https://api.deepseek.com/v1",
        base_url_variable: "DEEPSEEK_BASE_URL",
        quirks: Quirks {
            answer_format: AnswerFormat::AnyObject,
            requires_reasoning: true,
            takes_pdfs: false,
            ..Quirks::NONE
        },
    },
    NamedProvider {
        name: "groq",
        key_variables: &["GROQ_API_KEY"],
        default_model: "openai/gpt-oss-120b",
        api: Api::OpenAiChat,
        base_url: "https://api.groq.com/openai/v1",
        base_url_variable: "GROQ_BASE_URL",
        quirks: Quirks {
            // Only some of its models take a schema, and the others refuse the request.
            answer_format: AnswerFormat::AnyObject,
            // Its free plan counts the output limit against 8,000 tokens a minute.
            default_output_tokens: Some(4_096),
            takes_pdfs: false,
            ..Quirks::NONE
        },
    },
    NamedProvider {
        name: "mistral",
        key_variables: &["MISTRAL_API_KEY"],
        default_model: "mistral-small-latest",
        api: Api::OpenAiChat,
        base_url: "https://api.mistral.ai/v1",
        base_url_variable: "MISTRAL_BASE_URL",
        quirks: Quirks {
            refuses_stream_options: true,
            nine_character_ids: true,
            refuses_user_after_tool: true,
            takes_pdfs: false,
            ..Quirks::NONE
        },
    },
    NamedProvider {
        name: "openrouter",
        key_variables: &["OPENROUTER_API_KEY"],
        default_model: "openai/gpt-5.4-mini",
        api: Api::OpenAiChat,
        base_url: "https://openrouter.ai/api/v1",
        base_url_variable: "OPENROUTER_BASE_URL",
        quirks: Quirks { reports_cost: true, ..Quirks::NONE },
    },
    NamedProvider {
        name: "ollama",
        key_variables: &[],
        default_model: "llama3.2",
        api: Api::OpenAiChat,
        base_url: "http://localhost:11434/v1",
        base_url_variable: "OLLAMA_HOST",
        quirks: Quirks { cuts_prompts: true, takes_pdfs: false, ..Quirks::NONE },
    },
];
