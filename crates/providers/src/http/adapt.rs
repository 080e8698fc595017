//! Fitting a request to a model: by what is known of it, and by what it has refused. A refusal is
//! free, so the other form is tried at once, and is remembered.

use folkmoot_core::{Message, ModelError, ModelErrorKind, Reasoning, Request};

use super::Api;
use super::abilities::{Note, Temperature};
use super::effort::{Effort, Efforts};
use super::quirks::{AnswerFormat, Quirks};

/// A lower output limit is not worth a call.
const LEAST_LEARNED_LIMIT: u64 = 256;

/// A request as one model is sent it.
pub(super) struct Fitted<'a> {
    pub request: Request<'a>,
    pub effort: Option<Effort>,
    /// What the user must be told, as words that follow the model's name.
    pub warnings: Vec<&'static str>,
}

pub(super) fn fit<'a>(request: &Request<'a>, api: Api, quirks: &Quirks) -> Fitted<'a> {
    let (model, mut request, mut warnings) = (&quirks.model, *request, Vec::new());
    let efforts =
        if api == Api::OpenAiChat { model.efforts.without(Effort::Max) } else { model.efforts };
    let mut effort = request.reasoning.and_then(|wanted| efforts.nearest(wanted));
    let reasons =
        |effort: Option<Effort>| effort.map_or(model.reasons_unasked, |it| it != Effort::None);

    let shuts_out_tools = api == Api::OpenAiChat
        && !request.tools.is_empty()
        && (model.has(Note::ChatToolsUnreasoned) || quirks.tools_need_no_reasoning);
    if shuts_out_tools
        && efforts.has(Effort::None)
        && (reasons(effort) || quirks.tools_need_no_reasoning)
    {
        effort = Some(Effort::None);
        warnings.push(
            "cannot reason and call tools through Chat Completions, so reasoning is turned off; \
             `api = \"openai-responses\"` allows both",
        );
    }
    match (request.reasoning, effort) {
        (Some(Reasoning::Off), _) if reasons(effort) => {
            warnings.push("cannot stop reasoning, so it reasons as little as it can");
        }
        (Some(wanted), None) if wanted != Reasoning::Off => {
            warnings.push("takes no `reasoning`, so that is left out");
        }
        _ => {}
    }

    let dropped = match model.temperature {
        Temperature::Refused => Some("takes no `temperature`, so that is left out"),
        Temperature::UnlessReasoning if reasons(effort) => {
            Some("takes no `temperature` while it reasons, so that is left out")
        }
        _ => None,
    };
    warnings.extend(dropped.filter(|_| request.temperature.take().is_some()));
    request.temperature = request.sampling_temperature().filter(|_| dropped.is_none());
    request.schema = request.schema.filter(|_| quirks.answer_format != AnswerFormat::Unconstrained);
    request.max_output_tokens = request.max_output_tokens.min(quirks.output_limit);
    Fitted { request, effort, warnings }
}

/// What a refusal shows about a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lesson {
    ThinkingIsBound,
    LimitsCompletionTokens(bool),
    OutputLimit(u64),
    AnswerFormat(AnswerFormat),
    NoTemperature,
    ToolsNeedNoReasoning,
    NoEffort(Option<Effort>),
    NoStreamOptions,
    NoImages,
    NoPdfs,
}

impl Lesson {
    /// What to change about `sent`, which went out under `quirks`, so that it is taken.
    pub(super) fn of(
        error: &ModelError,
        sent: &Fitted<'_>,
        api: Api,
        quirks: &Quirks,
    ) -> Option<Self> {
        if error.status().is_none() || error.kind() != ModelErrorKind::InvalidRequest {
            return None;
        }
        let (message, request) = (error.message().to_ascii_lowercase(), &sent.request);
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let is_unsupported = says(&[
            "support",
            "unknown",
            "unrecogni",
            "unexpected",
            "not permitted",
            "not allowed",
            "extra ",
            "instead",
            "deprecated",
            "unavailable",
            "not available",
            "not accept",
            "invalid param",
            "mmproj",
            "invalid content type",
        ]);
        let has_media = |is_image| {
            request.messages.iter().flat_map(Message::media).any(|it| it.is_image() == is_image)
        };
        let is_about_one_file = says(&["format", "size", "dimension", "media_type", "mime"]);
        let names_limit =
            says(&["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"]);
        let limit = request.max_output_tokens;

        Some(if says(&["bound to a different conversation"]) {
            Self::ThinkingIsBound
        } else if let Some(lower) = limit_within_rate(&message, limit) {
            Self::OutputLimit(lower)
        } else if names_limit
            && says(&["too large", "at most", "less than", "maximum", "exceed", "range", "<="])
        {
            // Under its other name a server might ignore the limit, so the name stays.
            let named = numbers(&message).filter(|it| (LEAST_LEARNED_LIMIT..limit).contains(it));
            Self::OutputLimit(named.filter(|it| Some(*it) != error.status().map(u64::from)).max()?)
        } else if names_limit && is_unsupported && api == Api::OpenAiChat {
            Self::LimitsCompletionTokens(!quirks.limits_completion_tokens)
        } else if api == Api::OpenAiChat && says(&["v1/responses"]) && !request.tools.is_empty() {
            Self::ToolsNeedNoReasoning
        } else if request.temperature.is_some() && says(&["temperature"]) {
            Self::NoTemperature
        } else if request.schema.is_some()
            && says(&[
                "response_format",
                "json_schema",
                "json_object",
                "jsonschema",
                "text.format",
                "output_config",
                "structured output",
                "grammar",
            ])
            && !says(&["effort"])
        {
            let takes_any =
                api == Api::OpenAiChat && quirks.answer_format != AnswerFormat::AnyObject;
            Self::AnswerFormat(if takes_any {
                AnswerFormat::AnyObject
            } else {
                AnswerFormat::Unconstrained
            })
        } else if let Some(effort) =
            sent.effort.filter(|_| says(&["reasoning", "effort", "thinking"]))
        {
            Self::NoEffort((effort == Effort::None || says(&[effort.word()])).then_some(effort))
        } else if says(&["stream_options"]) {
            Self::NoStreamOptions
        } else if is_unsupported
            && !is_about_one_file
            && has_media(false)
            && says(&["pdf", "file", "document", "content[].type"])
        {
            Self::NoPdfs
        } else if is_unsupported
            && !is_about_one_file
            && has_media(true)
            && says(&["image", "vision", "multimodal"])
        {
            Self::NoImages
        } else {
            return None;
        })
    }

    pub(super) fn apply(self, quirks: &mut Quirks) {
        let model = &mut quirks.model;
        match self {
            Self::ThinkingIsBound => quirks.binds_thinking = true,
            Self::LimitsCompletionTokens(does) => quirks.limits_completion_tokens = does,
            Self::OutputLimit(tokens) => quirks.output_limit = quirks.output_limit.min(tokens),
            Self::AnswerFormat(format) => quirks.answer_format = format,
            Self::NoTemperature => model.temperature = Temperature::Refused,
            Self::ToolsNeedNoReasoning => {
                quirks.tools_need_no_reasoning = model.efforts.has(Effort::None)
            }
            Self::NoEffort(one) => {
                model.efforts = one.map_or(Efforts::NONE, |it| model.efforts.without(it))
            }
            Self::NoStreamOptions => quirks.refuses_stream_options = true,
            Self::NoImages => model.takes_images = false,
            Self::NoPdfs => model.max_pages = 0,
        }
    }
}

/// An output limit that fits, where the provider counts `limit` against its tokens a minute. Half of
/// what would fit is taken, or each call would use up the whole minute.
fn limit_within_rate(message: &str, limit: u64) -> Option<u64> {
    let after = |word: &str| numbers(message.split_once(word)?.1).next();
    let (allowed, requested) =
        (after(": limit ").or_else(|| after("limit "))?, after("requested ")?);
    let room = limit.checked_sub(requested.checked_sub(allowed)?)?;
    (room >= LEAST_LEARNED_LIMIT).then_some((room / 2).max(LEAST_LEARNED_LIMIT))
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|it: char| !it.is_ascii_digit() && it != ',')
        .filter_map(|it| it.replace(',', "").parse().ok())
}
