//! What a request's method and path ask for.

use folkmoot_providers::http::Api;
use hyper::Method;

/// A route whose cost has a bound.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) work: Work,
    /// The path after the provider's base address.
    pub(crate) segments: Vec<String>,
    /// The model, where the path names it.
    pub(crate) model: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    Generate(Api),
    Embed,
    /// Counting tokens and listing models.
    Free,
}

impl Route {
    /// The route of `path` at a provider that speaks `api`. Clients put different things before the
    /// route, such as `/v1` or `/openai/v1`, so only its end counts.
    pub(crate) fn of(api: Api, method: &Method, path: &str) -> Option<Self> {
        let all: Vec<&str> = path.split('/').filter(|it| !it.is_empty()).collect();
        let is_name = |it: &str| {
            it.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:@".contains(&byte))
        };
        if !all.iter().all(|it| is_name(it) && !it.starts_with('.')) {
            return None;
        }
        let is_openai = matches!(api, Api::OpenAiChat | Api::OpenAiResponses);
        let (work, length, model) = match (method.as_str(), all.as_slice()) {
            ("GET", [.., "models"]) => (Work::Free, 1, None),
            ("GET", [.., "models", _]) => (Work::Free, 2, None),
            ("POST", [.., "chat", "completions"]) if is_openai => {
                (Work::Generate(Api::OpenAiChat), 2, None)
            }
            ("POST", [.., "responses"]) if is_openai => {
                (Work::Generate(Api::OpenAiResponses), 1, None)
            }
            ("POST", [.., "responses", "input_tokens"]) if is_openai => (Work::Free, 2, None),
            ("POST", [.., "embeddings"]) if is_openai => (Work::Embed, 1, None),
            ("POST", [.., "messages"]) if api == Api::Anthropic => (Work::Generate(api), 1, None),
            ("POST", [.., "messages", "count_tokens"]) if api == Api::Anthropic => {
                (Work::Free, 2, None)
            }
            ("POST", [.., "models", call]) if api == Api::Gemini => match call.rsplit_once(':')? {
                (model, "generateContent" | "streamGenerateContent") => {
                    (Work::Generate(api), 2, Some(model))
                }
                (_, "countTokens") => (Work::Free, 2, None),
                _ => return None,
            },
            _ => return None,
        };
        let segments = all[all.len() - length..].iter().map(|it| (*it).to_owned()).collect();
        Some(Self { work, segments, model: model.map(str::to_owned) })
    }
}
