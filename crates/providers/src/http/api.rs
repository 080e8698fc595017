//! The names of the wire formats.

use std::fmt;
use std::str::FromStr;

use folkmoot_core::text::{excerpt, suggest};

/// The wire format that a server speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Api {
    /// `openai-chat`: OpenAI's Chat Completions, which most other servers speak too.
    OpenAiChat,
    /// `openai-responses`: OpenAI's Responses, with nothing stored on the server.
    OpenAiResponses,
    /// `anthropic`: Anthropic's Messages.
    Anthropic,
    /// `gemini`: Google's `generateContent`.
    Gemini,
}

impl Api {
    /// Every wire format.
    pub const ALL: &[Self] =
        &[Self::OpenAiChat, Self::OpenAiResponses, Self::Anthropic, Self::Gemini];

    /// Its name in a team file, such as `openai-chat`.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
        }
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Reads a [`name`](Api::name) in any letter case.
impl FromStr for Api {
    type Err = UnknownApi;

    fn from_str(text: &str) -> Result<Self, UnknownApi> {
        let found = Self::ALL.iter().find(|api| api.name().eq_ignore_ascii_case(text.trim()));
        found.copied().ok_or_else(|| UnknownApi(excerpt(text, 80).into_owned()))
    }
}

/// A name that is no [`Api`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownApi(String);

impl fmt::Display for UnknownApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hint = suggest(&self.0, Api::ALL.iter().map(|api| api.name()));
        write!(f, "no API is called `{}`; {hint}", self.0.escape_debug())
    }
}

impl std::error::Error for UnknownApi {}
