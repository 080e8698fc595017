//! The choices that a profile makes.

use std::fmt;
use std::str::FromStr;

use folkmoot_core::Error;
use folkmoot_core::text::choose;

use crate::dialect::{self, Dialect};

/// A coding program. It is read and shown as the name of its command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Program {
    /// Claude Code.
    Claude,
    /// Codex CLI.
    Codex,
    /// Gemini CLI.
    Gemini,
}

impl Program {
    /// Every program.
    pub const ALL: &[Self] = &[Self::Claude, Self::Codex, Self::Gemini];

    /// The variable from which the program reads an API key.
    pub fn key_variable(self) -> &'static str {
        self.dialect().key_variable
    }

    pub(crate) fn dialect(self) -> &'static Dialect {
        match self {
            Self::Claude => &dialect::CLAUDE,
            Self::Codex => &dialect::CODEX,
            Self::Gemini => &dialect::GEMINI,
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.dialect().command)
    }
}

impl FromStr for Program {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        choose(text, "coding program", Self::ALL, |program| program.dialect().command)
    }
}

/// What a program may do. It is read and shown as `read-only`, `write` or `full`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// It reads and searches files, and changes none.
    #[default]
    ReadOnly,
    /// It also changes files in its working folder.
    Write,
    /// It does whatever the user can, commands included, with no sandbox and no questions.
    Full,
}

impl Access {
    /// Every level, from least to most.
    pub const ALL: &[Self] = &[Self::ReadOnly, Self::Write, Self::Full];

    fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Write => "write",
            Self::Full => "full",
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Access {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        choose(text, "level of access", Self::ALL, Self::name)
    }
}

/// How a program signs in.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Auth {
    /// With a key, which the program is handed under the name that it expects.
    ApiKey {
        /// The name of the variable that holds the key.
        variable: String,
    },
    /// With the program's own login, kept in its config folder.
    OAuth,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back_in_any_case_and_slips_get_a_suggestion() {
        for program in Program::ALL {
            assert_eq!(program.to_string().to_uppercase().parse(), Ok(*program));
        }
        for access in Access::ALL {
            assert_eq!(access.to_string().parse(), Ok(*access));
        }
        let slip = "readonly".parse::<Access>().unwrap_err().to_string();
        assert_eq!(slip, "`readonly` is not a level of access; did you mean `read-only`?");
    }
}
