//! The variables that point a program at an endpoint.

use folkmoot_core::{Env, ModelError, Secret};
use folkmoot_providers::http::{Api, HttpProviderBuilder, named_providers};

use crate::Endpoint;

/// These tell a `folkmoot` that is itself metered of all providers, and not only the named ones.
const URL: &str = "FOLKMOOT_METER_URL";
const KEY: &str = "FOLKMOOT_METER_API_KEY";
const PROVIDERS: &str = "FOLKMOOT_METER_PROVIDERS";

/// The other names under which frameworks and programs look for a provider's address.
const OTHER_URL_VARIABLES: &[(&str, &str)] = &[
    ("openai", "OPENAI_API_BASE"),
    ("anthropic", "ANTHROPIC_API_URL"),
    ("anthropic", "ANTHROPIC_API_BASE"),
    ("gemini", "GEMINI_API_BASE"),
];
/// A program is pointed at these even where they have no key, so that it is told of that.
const ALWAYS: &[&str] = &["openai", "anthropic", "gemini"];
/// The starts of the names of variables that would sign a program in past the meter.
const OTHER_LOGINS: &[&str] = &[
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
    "GOOGLE_GENAI_USE_",
];

impl Endpoint {
    /// The address of `provider`, as its own clients take it.
    pub fn url(&self, provider: &str) -> String {
        let version =
            if matches!(provider, "anthropic" | "gemini" | "ollama") { "" } else { "/v1" };
        format!("http://127.0.0.1:{}/{provider}{version}", self.state.port)
    }

    /// `env` without its keys, `secrets` and other logins, and with the endpoint in their place.
    pub fn environment(&self, env: &Env, secrets: &[Secret]) -> Env {
        let kept = env.without_keys(&[secrets, &self.state.meter.secrets()].concat());
        let kept =
            kept.iter().filter(|(name, _)| !OTHER_LOGINS.iter().any(|it| name.starts_with(it)));
        kept.map(|(name, value)| (name.to_owned(), value.to_owned()))
            .chain(self.variables(env))
            .collect()
    }

    /// What to lay over an environment that was made from `env`.
    pub(crate) fn variables(&self, env: &Env) -> Vec<(String, String)> {
        let (key, providers) = (self.state.key.expose(), &self.state.meter.providers);
        let mut variables = Vec::new();
        let mut set = |name: &str, value: &str| variables.push((name.to_owned(), value.to_owned()));
        for named in named_providers() {
            let (name, keys) = (named.name(), named.key_variables());
            let has_key = providers
                .get(name)
                .is_some_and(|it| it.as_ref().is_ok_and(|it| it.relay("any").is_ok()));
            let is_recorded = self.state.playback.as_ref().is_some_and(|it| it.has_provider(name));
            if !(ALWAYS.contains(&name) || is_recorded || (has_key && !keys.is_empty())) {
                continue;
            }
            let others =
                OTHER_URL_VARIABLES.iter().filter(|(provider, _)| *provider == name).map(|it| it.1);
            others
                .chain([named.base_url_variable()])
                .for_each(|variable| set(variable, &self.url(name)));
            // Google's client warns where both of its variables are set.
            keys.iter()
                .enumerate()
                .filter(|(at, it)| *at == 0 || env.get(it).is_some())
                .for_each(|(_, it)| set(it, key));
        }
        set("CODEX_API_KEY", key);
        set("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key");
        set(KEY, key);
        set(URL, &format!("http://127.0.0.1:{}", self.state.port));
        let known = providers
            .iter()
            .filter_map(|(name, it)| Some(format!("{name}={}", it.as_ref().ok()?.api())));
        set(PROVIDERS, &known.collect::<Vec<_>>().join("/"));
        variables.into_iter().chain(without_proxy(env)).collect()
    }
}

/// Keeps the way to the endpoint, and so its key, away from a proxy.
pub(crate) fn without_proxy(env: &Env) -> [(String, String); 2] {
    let own = env.get("no_proxy").or(env.get("NO_PROXY"));
    let hosts = own.map_or("127.0.0.1".to_owned(), |own| {
        if own == "*" { own.to_owned() } else { format!("{own},127.0.0.1") }
    });
    ["NO_PROXY", "no_proxy"].map(|name| (name.to_owned(), hosts.clone()))
}

/// The meter that this process is itself held by.
#[derive(Debug, Clone, Copy)]
pub struct OuterMeter<'a>(&'a Env);

impl<'a> OuterMeter<'a> {
    /// The meter that `env` names, if any.
    pub fn of(env: &'a Env) -> Option<Self> {
        env.get(URL).and(env.get(KEY)).map(|_| Self(env))
    }

    /// `builder`, which is for the provider `name`, pointed at the meter.
    pub fn redirect(
        &self,
        name: &str,
        builder: HttpProviderBuilder,
    ) -> Result<HttpProviderBuilder, ModelError> {
        let get = |variable| self.0.get(variable).unwrap_or_default();
        let mut known = get(PROVIDERS).split('/').filter_map(|it| it.rsplit_once('='));
        let api =
            known.find(|(known, _)| *known == name).and_then(|(_, api)| api.parse::<Api>().ok());
        let api = api.ok_or_else(|| {
            ModelError::setup(format!(
                "this run is held by another's meter, which has no provider `{name}`; declare that in \
                 config.toml, or in the outer team's file"
            ))
        })?;
        Ok(builder.through_meter(api, format!("{}/{name}/v1", get(URL)), Secret::new(get(KEY))))
    }
}

#[cfg(test)]
mod tests {
    use folkmoot_providers::http::HttpProvider;

    use super::*;

    #[tokio::test]
    async fn a_program_gets_stand_ins_and_no_other_way_to_sign_in() {
        let env = Env::empty()
            .with("OPENAI_API_KEY", "sk-real-12345678")
            .with("COPY", "sk-real-12345678")
            .with("CLAUDE_CODE_OAUTH_TOKEN", "login")
            .with("NO_PROXY", "example.com");
        let openai = HttpProvider::named("openai", &env).unwrap().build().unwrap();
        let endpoint = crate::Meter::new().provider("openai", openai).open(None).unwrap();
        let given = endpoint.environment(&env, &[]);
        assert!(given.iter().all(|(_, value)| !value.contains("sk-real") && value != "login"));
        assert_eq!(given.get("OPENAI_API_KEY"), Some(endpoint.state.key.expose()));
        assert_eq!(given.get("no_proxy"), Some("example.com,127.0.0.1"));
        assert_eq!(given.get("GROQ_API_KEY"), None);
    }
}
