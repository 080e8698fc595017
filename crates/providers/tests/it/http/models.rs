//! Real models' names, against a server that refuses what their vendors refuse.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Env, ModelErrorKind as Kind, Reasoning, Secret, ToolResult};
use folkmoot_testkit::FakeRequest;

use super::*;

const MODELS: &[(Api, &str)] = &[
    (Api::OpenAiChat, "gpt-4o"),
    (Api::OpenAiChat, "gpt-5.4-mini"),
    (Api::OpenAiChat, "gpt-5.6"),
    (Api::OpenAiResponses, "gpt-5.4-mini"),
    (Api::OpenAiResponses, "gpt-5.6"),
    (Api::OpenAiResponses, "gpt-6.2-sol"),
    (Api::Anthropic, "claude-haiku-4-5"),
    (Api::Anthropic, "claude-haiku-5-5"),
    (Api::Anthropic, "claude-sonnet-5-6"),
    (Api::Gemini, "gemini-3.8-flash"),
];

fn named(server: &FakeServer, api: Api, name: &str) -> Arc<dyn Model> {
    provider(server, api).build().unwrap().model(name).unwrap()
}

#[tokio::test]
async fn no_setting_is_refused_by_any_model() {
    let odd = json!({"type": "object", "properties": {"tags[]": {"type": "array"}}});
    let (messages, tools) = ([Message::user("hi")], [ToolSpec::new("look", "", odd)]);
    for &(api, name) in MODELS {
        let server = FakeServer::start(|_| Answer::text("ok"));
        let model = named(&server, api, name);
        for reasoning in Reasoning::ALL.iter().copied().map(Some).chain([None]) {
            for (tools, limit) in [(&tools[..], 8_192), (&[], 8_192), (&[], 300)] {
                let request =
                    Request::new(&messages).system("Be brief.").tools(tools).temperature(0.2);
                send(&*model, request.reasoning(reasoning).max_output_tokens(limit)).await.unwrap();
            }
        }
        assert_eq!(server.rejections(), [""; 0], "{api} {name}");
        assert!(server.requests().iter().all(|request| request.system == "Be brief."));
    }
}

#[tokio::test]
async fn each_model_gets_the_nearest_effort_that_it_takes() {
    for (api, name, off, max) in [
        (Api::OpenAiChat, "gpt-4o", None, None),
        (Api::OpenAiChat, "gpt-5.6", Some("none"), Some("xhigh")),
        (Api::OpenAiResponses, "gpt-5.6", Some("none"), Some("max")),
        (Api::OpenAiResponses, "gpt-6.2-sol", Some("low"), Some("max")),
        (Api::Anthropic, "claude-sonnet-5-6", Some("low"), Some("max")),
        (Api::Gemini, "gemini-3.8-flash", Some("LOW"), Some("HIGH")),
    ] {
        let server = FakeServer::start(|_| Answer::text("ok"));
        for reasoning in [Reasoning::Off, Reasoning::Max] {
            let messages = [Message::user("hi")];
            send(&*named(&server, api, name), Request::new(&messages).reasoning(reasoning))
                .await
                .unwrap();
        }
        let requests = server.requests();
        assert_eq!([0, 1].map(|at| requests[at].effort.as_deref()), [off, max], "{api} {name}");
    }
}

#[tokio::test]
async fn a_changed_system_prompt_costs_claude_one_free_refusal() {
    let server = FakeServer::start(|_| Answer::call("look", json!({})).reasoning("my plan"));
    let (model, tools) = (named(&server, Api::Anthropic, "claude-haiku-5-5"), [tool("look")]);
    let mut messages = vec![Message::user("go")];
    for system in ["no pin", "a pin", "another pin"] {
        let reply =
            send(&*model, Request::new(&messages).system(system).tools(&tools)).await.unwrap();
        let results =
            Message::results(reply.message.tool_calls().map(|call| ToolResult::ok(call, "x")));
        messages.extend([reply.message, results]);
    }
    assert_eq!(server.rejections(), ["The block is bound to a different conversation"]);
}

#[tokio::test]
async fn names_that_a_vendor_refuses_come_back_as_the_tool_has_them() {
    let server = FakeServer::start(|request| {
        let properties =
            request.json["tools"][0]["input_schema"]["properties"].as_object().unwrap();
        Answer::call("look", json!({properties.keys().next().unwrap(): 1}))
    });
    let tools = [ToolSpec::new("look", "", json!({"type": "object", "properties": {"$top": {}}}))];
    let model = named(&server, Api::Anthropic, "claude-haiku-5-5");
    let reply = send(&*model, Request::new(&[Message::user("go")]).tools(&tools)).await.unwrap();
    assert_eq!(calls(&reply), [("look", r#"{"$top":1}"#)]);
}

#[tokio::test]
async fn a_large_schema_is_left_to_the_prompt_and_too_many_tools_name_only() {
    let server = FakeServer::start(|_| Answer::text("{}"));
    let fields: serde_json::Map<_, _> =
        (0..30).map(|n| (format!("f{n}"), json!({"type": "string"}))).collect();
    let schema = OutputSchema::new("big", json!({"type": "object", "properties": fields}));
    let messages = [Message::user("go")];
    for (at, (name, is_sent)) in
        [("claude-haiku-5-5", false), ("claude-sonnet-5-6", true)].into_iter().enumerate()
    {
        send(&*named(&server, Api::Anthropic, name), Request::new(&messages).schema(&schema))
            .await
            .unwrap();
        assert_eq!(server.requests()[at].schema.is_some(), is_sent);
    }
    assert_eq!(server.rejections(), [""; 0]);

    let tools: Vec<_> = (0..130).map(|n| tool(&format!("t{n}"))).collect();
    let model = named(&server, Api::OpenAiResponses, "gpt-5.6");
    let error = send(&*model, Request::new(&messages).tools(&tools)).await.unwrap_err();
    assert!(error.to_string().contains("`only = ["), "{error}");
}

fn refusal(status: u16, message: &str) -> Answer {
    Answer::status(status).body(json!({"error": {"message": message}}).to_string())
}

#[tokio::test]
async fn a_refused_field_is_sent_in_its_other_form_from_then_on() {
    let groq =
        "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 8230";
    type Test = fn(&FakeRequest) -> bool;
    let cases: [(Test, u16, &str); 4] = [
        (|it| it.json.get("max_tokens").is_some(), 400, "Unsupported parameter: 'max_tokens'"),
        (|it| it.schema.is_some(), 400, "response_format json_schema is not supported"),
        (|it| it.json.get("temperature").is_some(), 400, "Unsupported value: 'temperature'"),
        (|it| it.max_output_tokens > Some(7_900), 413, groq),
    ];
    let (messages, schema) =
        ([Message::user("Answer in JSON.")], OutputSchema::new("s", tool("t").parameters));
    for (is_refused, status, message) in cases {
        let server = FakeServer::start(move |it| {
            if is_refused(it) { refusal(status, message) } else { Answer::text("{}") }
        });
        let model = model(provider(&server, Api::OpenAiChat));
        for _ in 0..2 {
            send(&*model, Request::new(&messages).schema(&schema).temperature(0.5)).await.unwrap();
        }
        let requests = server.requests();
        assert!(
            requests.len() == 3 && requests.iter().all(|it| it.max_output_tokens.is_some()),
            "{message}"
        );
    }
}

#[tokio::test]
async fn each_vendors_words_for_an_overflow_or_a_spent_account_are_understood() {
    let spend_limit = json!({"error": {"type": "rate_limit_error", "message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let plain = |message: &str| json!({"error": {"message": message}});
    for (status, body, kind) in [
        (400, json!({"message": "Input is too long for requested model."}), Kind::ContextOverflow),
        (
            400,
            plain(
                "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
            ),
            Kind::ContextOverflow,
        ),
        (413, plain("Request Entity Too Large"), Kind::ContextOverflow),
        (429, spend_limit, Kind::QuotaExhausted),
        (400, plain("You have reached your specified API usage limits."), Kind::QuotaExhausted),
    ] {
        let sent = body.to_string();
        let server = FakeServer::start(move |_| Answer::status(status).body(sent.clone()));
        let error = greet(&*model(provider(&server, Api::Anthropic))).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{body}");
    }
}

#[tokio::test]
async fn a_rate_limit_is_free_and_gives_its_wait_wherever_it_is_written() {
    let in_stream = events(
        r#"{"type":"error","code":"rate_limit_exceeded","message":"Please try again in 30s."}"#,
    );
    let answers: [Box<dyn Fn() -> Answer + Send + Sync>; 3] = [
        Box::new(move || Answer::raw([in_stream.clone()])),
        Box::new(|| refusal(429, "Rate limit reached. Please try again in 30s.")),
        Box::new(|| refusal(429, "Slow down.").header("x-ratelimit-reset-tokens", "30s")),
    ];
    for answer in answers {
        let server = FakeServer::start(move |_| answer());
        let error = greet(&*model(provider(&server, Api::OpenAiResponses))).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.retry_after().map(|it| it.as_secs())),
            (Kind::RateLimited, Some(30))
        );
        assert_eq!(error, error.clone().unbilled());
    }
}

#[tokio::test]
async fn openais_own_host_gets_responses_at_the_standard_tier() {
    let server = FakeServer::start(|_| Answer::text("ok"));
    let openai = HttpProvider::named("openai", &Env::empty()).unwrap().api_key(Secret::new(KEY));
    assert_eq!(openai.clone().build().unwrap().api(), Api::OpenAiResponses);
    // The fake server is the proxy, so that host is never looked up.
    let proxied = openai.base_url("http://api.openai.com/v1").proxy(server.url()).build().unwrap();
    greet(&*proxied.model("gpt-6.2-sol").unwrap()).await.unwrap();
    let sent = &server.requests()[0];
    assert_eq!(
        (&*sent.path, &sent.json["service_tier"]),
        ("http://api.openai.com/v1/responses", &json!("default"))
    );
}
