//! The names of the wire formats.

use std::fmt;
use std::str::FromStr;

use folkmoot_core::Error;
use folkmoot_core::text::choose;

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
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        choose(text, "wire format", Self::ALL, Self::name)
    }
}
