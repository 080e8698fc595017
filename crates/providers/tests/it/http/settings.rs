//! Setting up a provider.

use std::time::Duration;

use folkmoot_core::{Env, ModelErrorKind as Kind, Money, Price, Secret};
use folkmoot_providers::http::{ModelFacts, named_providers};

use super::*;

fn lab(base_url: &str) -> HttpProviderBuilder {
    HttpProvider::builder("lab", Api::OpenAiChat, base_url)
}

#[tokio::test]
async fn base_urls_are_read_as_people_write_them() {
    let server = FakeServer::start(|_| Answer::text("ok"));
    let path = async |api, base: &str, name| {
        let provider = provider(&server, api).base_url(server.url() + base).build().unwrap();
        greet(&*provider.model(name).unwrap()).await.unwrap();
        server.requests().last().unwrap().path.clone()
    };
    for base in ["", "/", "/v1", "/v1/", "//v1// ", "/v1/chat/completions", "#top"] {
        assert_eq!(path(Api::OpenAiChat, base, "m").await, "/v1/chat/completions", "{base}");
    }
    assert_eq!(path(Api::OpenAiChat, "/gw/llm", "m").await, "/gw/llm/chat/completions");
    assert_eq!(path(Api::OpenAiResponses, "/gw?v=1", "m").await, "/gw/responses?v=1");
    assert_eq!(path(Api::Anthropic, "", "m").await, "/v1/messages");
    let gemini = |model| format!("/v1beta/models/{model}:streamGenerateContent?alt=sse");
    assert_eq!(path(Api::Gemini, "", "models/m").await, gemini("m"));
    assert_eq!(path(Api::Gemini, "", "../a?b#c").await, gemini("..%2Fa%3Fb%23c"));
}

#[test]
fn a_bare_host_is_plain_http_on_loopback_only() {
    for (written, read) in [
        ("localhost:8080", "http://localhost:8080/v1"),
        ("example.com:8443/x", "https://example.com:8443/x"),
        ("example.com:80", "https://example.com:80/v1"),
        ("https://api.groq.com", "https://api.groq.com/openai/v1"),
    ] {
        assert_eq!(lab(written).build().unwrap().base_url(), read);
    }
}

#[test]
fn variables_are_read_as_each_vendors_programs_read_them() {
    for (name, variable, value, read) in [
        ("openai", "OPENAI_BASE_URL", "https://example.com/gw", "https://example.com/gw"),
        ("anthropic", "ANTHROPIC_BASE_URL", "https://example.com/gw", "https://example.com/gw/v1"),
        ("anthropic", "ANTHROPIC_BASE_URL", "https://example.com/v1", "https://example.com/v1"),
        (
            "gemini",
            "GOOGLE_GEMINI_BASE_URL",
            "https://example.com/g",
            "https://example.com/g/v1beta",
        ),
        ("ollama", "OLLAMA_HOST", "gpu-box", "http://gpu-box:11434/v1"),
        ("ollama", "OLLAMA_HOST", "0.0.0.0:9", "http://0.0.0.0:9/v1"),
    ] {
        let builder = HttpProvider::named(name, &Env::empty().with(variable, value)).unwrap();
        assert_eq!(builder.build().unwrap().base_url(), read);
    }
}

#[test]
fn bad_settings_are_refused_by_name_and_without_secrets() {
    let good = || lab("http://localhost");
    let moved = Env::empty().with("OPENAI_BASE_URL", "http://");
    for (builder, says) in [
        (lab(""), "base URL"),
        (lab("/v1"), "base URL"),
        (lab("http:/localhost"), "base URL"),
        (lab("http//localhost"), "base URL"),
        (lab("ftp://example.com"), "http://"),
        (lab(&format!("http://me:{KEY}@host:port")), "base URL"),
        (HttpProvider::named("openai", &moved).unwrap(), "OPENAI_BASE_URL"),
        (
            lab("https://example.com").env(&Env::empty().with("HTTPS_PROXY", "ftp://x")),
            "HTTPS_PROXY",
        ),
        (good().proxy(format!("ftp://me:{KEY}@x")), "proxy"),
        (good().header(format!("Authorization: {KEY}"), ""), "`Authorization`"),
        (good().header("x-a", format!("{KEY}\r\nx-b: 1")), "`x-a`"),
        (good().header("Content-Length", "1"), "leave it out"),
        (good().max_concurrency(0), "max_concurrency"),
        (good().tokens_per_minute(0), "tokens_per_minute"),
        (good().idle_timeout(Duration::ZERO), "idle_timeout"),
        (good().model("m", ModelFacts::default().context_window(0)), "context_window"),
        (HttpProvider::builder("a/b", Api::Gemini, "localhost"), "`/`"),
    ] {
        let error = builder.build().expect_err(says);
        assert_eq!(error.kind(), Kind::Setup);
        assert!(error.message().contains(says) && !error.message().contains(KEY), "{error}");
    }
}

#[test]
fn a_missing_or_mangled_key_fails_when_a_model_is_asked_for() {
    let env = Env::empty().with("TWO_LINES", format!("{KEY}\nmore"));
    for (variable, says) in
        [("LAB_KEY", "LAB_KEY"), ("TWO_LINES", "TWO_LINES"), (KEY, "not the key")]
    {
        let provider = lab("localhost").api_key_env(variable, &env).build().unwrap();
        let error = provider.model("m").err().unwrap();
        assert!(error.message().contains(says) && !error.message().contains(KEY), "{error}");
    }
}

#[tokio::test]
async fn every_named_provider_works_from_its_variables_and_has_a_price() {
    let names: Vec<_> = named_providers().iter().map(|named| named.name()).collect();
    assert_eq!(names.join(" "), "openai anthropic gemini deepseek groq mistral openrouter ollama");
    assert!(HttpProvider::named("lab", &Env::empty()).is_none());
    for named in named_providers() {
        let server = FakeServer::start(|_| Answer::text("ok"));
        let key_variable = named.key_variables().last();
        let env: Env = key_variable.map(|variable| (*variable, KEY)).into_iter().collect();
        let env = env.with(named.base_url_variable(), server.url());
        let provider = HttpProvider::named(named.name(), &env).unwrap().build().unwrap();
        assert!(provider.base_url().starts_with(&server.url()));
        let model = provider.model(named.default_model()).unwrap();
        greet(&*model).await.unwrap();

        assert_eq!(server.requests()[0].api_key(), key_variable.map(|_| KEY));
        assert_eq!(provider.secrets().contains(&Secret::new(KEY)), key_variable.is_some());
        assert_eq!(model.info().price.unwrap() == Price::FREE, named.name() == "ollama");
    }
}

#[test]
fn a_models_own_facts_beat_the_providers_which_beat_the_table() {
    let price = |nanos| Price::new(Money::from_nanos(nanos), Money::ZERO);
    let provider = HttpProvider::builder("work", Api::Anthropic, "api.anthropic.com")
        .price(price(1))
        .model("special", ModelFacts::default().price(price(2)))
        .model("special", ModelFacts::default().context_window(9))
        .build()
        .unwrap();
    let facts = |name| {
        let info = provider.model(name).unwrap().info().clone();
        (info.price, info.context_window)
    };
    assert_eq!(facts("special"), (Some(price(2)), Some(9)));
    assert_eq!(facts("claude-haiku-4-5"), (Some(price(1)), Some(200_000)));
    let elsewhere = lab("example.com").build().unwrap().model("gpt-5.4-mini").unwrap();
    assert_eq!((&*elsewhere.info().id, elsewhere.info().price), ("lab/gpt-5.4-mini", None));
}

#[tokio::test]
async fn headers_are_sent_and_replace_the_usual_ones() {
    let server = FakeServer::start(|_| Answer::text("ok"));
    let builder = provider(&server, Api::Anthropic)
        .header("Anthropic-Version", "2099-01-01")
        .header("X-Api-Key", KEY)
        .idle_timeout(Duration::MAX)
        .connect_timeout(Duration::MAX);
    assert_eq!(builder.clone().build().unwrap().secrets(), [Secret::new(KEY)]);
    greet(&*model(builder)).await.unwrap();
    let sent = &server.requests()[0];
    assert_eq!((&*sent.headers["anthropic-version"], sent.api_key()), ("2099-01-01", Some(KEY)));
}

#[tokio::test]
async fn a_proxy_carries_the_request_but_variables_spare_loopback() {
    let proxy = FakeServer::start(|_| Answer::text("proxied"));
    let server = FakeServer::start(|_| Answer::text("direct"));
    let env = Env::empty().with("HTTP_PROXY", proxy.url());
    let with_login = proxy.url().replace("://", "://me:pw@");
    for (builder, answer) in [
        (lab(&server.url()).env(&env), "direct"),
        (lab("http://models.invalid").env(&env), "proxied"),
        (lab(&server.url()).proxy(with_login), "proxied"),
    ] {
        assert_eq!(greet(&*model(builder)).await.unwrap().message.text(), answer);
    }
    assert_eq!(proxy.requests()[0].path, "http://models.invalid/v1/chat/completions");
    assert_eq!(proxy.requests()[1].headers["proxy-authorization"], "Basic bWU6cHc=");
}

#[test]
fn api_names_read_in_any_case_and_suggest_the_nearest() {
    for api in Api::ALL {
        assert_eq!(api.to_string().to_uppercase().parse(), Ok(*api));
    }
    assert!("antropic".parse::<Api>().unwrap_err().to_string().contains("`anthropic`?"));
}
