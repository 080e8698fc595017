//! Environment variables as a value, and keys that do not print.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// A set of environment variables.
///
/// Whatever needs the environment is handed one of these, so a test or an embedding program
/// decides what is visible. Its `Debug` form shows names only.
#[derive(Clone, Default)]
pub struct Env(Arc<BTreeMap<String, String>>);

impl Env {
    /// No variables.
    pub fn empty() -> Self {
        Self::default()
    }

    /// The variables of this process that are valid Unicode.
    pub fn from_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// Sets one variable.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).insert(name.into(), value.into());
        self
    }

    /// The value without surrounding white space. A blank variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// Every name and value, untrimmed.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The variables that a child process may see: none that holds one of `secrets`, none whose
    /// name ends in `API_KEY`, and not the headers for OpenTelemetry.
    #[must_use]
    pub fn without_keys(&self, secrets: &[Secret]) -> Self {
        let is_key = |name: &str, value: &str| {
            let name = name.to_ascii_uppercase();
            name.ends_with("API_KEY")
                || (name.starts_with("OTEL_") && name.ends_with("_HEADERS"))
                || secrets.iter().any(|key| key.expose() == value.trim() || key.occurs_in(value))
        };
        self.iter().filter(|(name, value)| !is_key(name, value)).collect()
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(Arc::new(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// A key. It cannot be printed or serialised by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<str>);

impl Secret {
    /// Wraps a key, without the white space that copying tends to add.
    pub fn new(value: impl AsRef<str>) -> Self {
        Self(value.as_ref().trim().into())
    }

    /// The key itself, for the one place that sends it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// `text` with the key replaced by `[redacted]`.
    ///
    /// Local servers are often given a word such as `ollama` or `not-needed` for a key. Those are
    /// left alone, since blanking them would damage ordinary text.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.occurs_in(text) { text.replace(&*self.0, "[redacted]").into() } else { text.into() }
    }

    /// `text` without any of `keys`. Do this before cutting a text, which could leave a part of a
    /// key that no later pass would know.
    pub fn redact_all<'t, 'k>(
        text: impl Into<Cow<'t, str>>,
        keys: impl IntoIterator<Item = &'k Self>,
    ) -> Cow<'t, str> {
        keys.into_iter().fold(text.into(), |text, key| match key.redact(&text) {
            Cow::Owned(redacted) => redacted.into(),
            Cow::Borrowed(_) => text,
        })
    }

    fn occurs_in(&self, text: &str) -> bool {
        let is_word = self.0.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
        let shortest = if is_word { 12 } else { 8 };
        self.0.len() >= shortest && text.contains(&*self.0)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_see_no_key_under_any_name() {
        let env = Env::empty()
            .with("OTHER_API_KEY", "x")
            .with("LAB", "k1")
            .with("COPY", "Bearer sk-12345678")
            .with("PATH", "/bin");
        let left = env.without_keys(&[Secret::new("k1"), Secret::new("sk-12345678\n")]);
        assert_eq!(left.iter().collect::<Vec<_>>(), [("PATH", "/bin")]);
    }

    #[test]
    fn keys_are_redacted_and_placeholder_words_are_not() {
        assert_eq!(Secret::new("sk-12345678").redact("bad sk-12345678!"), "bad [redacted]!");
        assert_eq!(Secret::new("anything").redact("ask anything"), "ask anything");
        assert!(!format!("{:?}", Env::empty().with("K", "sk-1")).contains("sk-1"));
    }
}
