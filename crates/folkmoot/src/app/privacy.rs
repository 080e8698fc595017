//! What `config.toml` keeps from models and traces: more keys, and text of a given form.

use std::borrow::Cow;

use folkmoot_core::{Env, Secret};
use folkmoot_runtime::RuntimeBuilder;
use regex::{Captures, Regex, RegexBuilder};

use super::document::Fault;

const BLANK: &str = "[redacted]";

#[derive(Debug, Clone, Default)]
pub(super) struct Privacy {
    secrets: Vec<Secret>,
    patterns: Vec<Regex>,
}

impl Privacy {
    pub(super) fn new(secret_env: &[String], redact: &[String], env: &Env) -> Result<Self, Fault> {
        let mut privacy = Self::default();
        for (position, names) in secret_env.iter().enumerate() {
            let is_name = names.bytes().all(|it| it.is_ascii_alphanumeric() || b"_*".contains(&it));
            let pattern = RegexBuilder::new(&format!("^{}$", names.replace('*', ".*")))
                .case_insensitive(true)
                .build();
            let pattern = pattern.ok().filter(|_| is_name && !names.trim_matches('*').is_empty()).ok_or_else(|| {
                let problem = "`secret_env` takes names of variables, with `*` for any part, such as \"*_TOKEN\"";
                Fault::at(position, problem).under("secret_env")
            })?;
            let values = env
                .iter()
                .filter(|(name, value)| pattern.is_match(name) && !value.trim().is_empty());
            privacy.secrets.extend(values.map(|(_, value)| Secret::new(value)));
        }
        for (position, pattern) in redact.iter().enumerate() {
            let fault = |problem: String| Fault::at(position, problem).under("redact");
            let pattern = Regex::new(pattern).map_err(|error| {
                let reason =
                    error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                fault(format!(
                    "this is not a regular expression ({reason}); mend it, within 'single quotes'"
                ))
            })?;
            if pattern.is_match("") {
                return Err(fault(
                    "this matches where there is no text; make it more specific".to_owned(),
                ));
            }
            privacy.patterns.push(pattern);
        }
        Ok(privacy)
    }

    pub(super) fn add_secret(&mut self, secret: Secret) {
        self.secrets.push(secret);
    }

    pub(super) fn blanked(&self, text: &str) -> String {
        self.patterns
            .iter()
            .fold(text.to_owned(), |text, pattern| blank(pattern, &text).into_owned())
    }

    pub(super) fn apply(&self, runtime: RuntimeBuilder) -> RuntimeBuilder {
        let runtime = self.secrets.iter().cloned().fold(runtime, RuntimeBuilder::secret);
        let add = |runtime: RuntimeBuilder, pattern| {
            runtime.content_filter(move |text| blank(&pattern, text))
        };
        self.patterns.iter().cloned().fold(runtime, add)
    }
}

/// A match within an earlier blank is left, so that a second pass changes nothing.
fn blank<'t>(pattern: &Regex, text: &'t str) -> Cow<'t, str> {
    pattern.replace_all(text, |found: &Captures<'_>| {
        let found = found.get_match();
        let first = found.end().saturating_sub(BLANK.len());
        let is_within = (first..=found.start())
            .any(|at| text.get(at..).is_some_and(|it| it.starts_with(BLANK)));
        if is_within { found.as_str() } else { BLANK }.to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn blanking_twice_is_blanking_once(text in "[a-z0-9 é]{0,60}", pattern in r"\\d\{4\}|\[a-z\]\{5,\}|red|é+") {
            let pattern = Regex::new(&pattern).unwrap();
            let once = blank(&pattern, &text);
            proptest::prop_assert_eq!(&blank(&pattern, &once), &once);
            proptest::prop_assert!(!pattern.is_match(&once.replace(BLANK, "\n")));
        }
    }
}
