//! How an attempt fails, and what it says that it cost.

use std::time::{Duration, SystemTime};

use folkmoot_core::model::MAX_REQUEST_BYTES;
use folkmoot_core::{Env, ModelErrorKind as Kind, Secret};
use folkmoot_testkit::Endless;

use super::*;

async fn refused(answer: impl Fn() -> Answer + Send + Sync + 'static) -> ModelError {
    let server = FakeServer::start(move |_| answer());
    let error = greet(&*model(provider(&server, Api::OpenAiChat))).await.unwrap_err();
    assert_eq!(server.requests().len(), 1, "one attempt is one request");
    error
}

#[tokio::test]
async fn an_error_status_costs_nothing_and_says_whether_to_retry() {
    for &api in Api::ALL {
        let server = FakeServer::start(|request| Answer::status(request.model.parse().unwrap()));
        let provider = provider(&server, api).build().unwrap();
        for (status, kind, transient) in [
            (400, Kind::InvalidRequest, false),
            (401, Kind::Auth, false),
            (402, Kind::QuotaExhausted, false),
            (404, Kind::NotFound, false),
            (408, Kind::Server, true),
            (429, Kind::RateLimited, true),
            (500, Kind::Server, true),
            (529, Kind::Server, true),
        ] {
            let error = greet(&*provider.model(&status.to_string()).unwrap()).await.unwrap_err();
            assert_eq!((error.kind(), error.is_transient()), (kind, transient), "{api} {error}");
            assert!(error.is_unbilled() && error.status() == Some(status));
            assert!(error.message().contains("scripted failure"));
        }
        assert_eq!(server.bill().calls, 0);
    }
}

#[tokio::test]
async fn the_body_can_overrule_the_status() {
    let said = |message| json!({"error": {"message": message}});
    let quota = |id| json!({"error": {"message": "You exceeded your current quota", "details": [{"violations": [{"quotaId": id}]}]}});
    for (status, body, kind) in [
        (429, json!({"error": {"code": "insufficient_quota"}}), Kind::QuotaExhausted),
        (429, quota("RequestsPerDayPerProject"), Kind::QuotaExhausted),
        (429, quota("RequestsPerMinutePerProject"), Kind::RateLimited),
        (
            400,
            json!({"error": {"message": "Your credit balance is too low"}}),
            Kind::QuotaExhausted,
        ),
        (400, json!({"error": {"message": "prompt is too long: 9 > 8"}}), Kind::ContextOverflow),
        (400, said("Input is too long for requested model."), Kind::ContextOverflow),
        (
            400,
            said("This model's maximum prompt length is 8 but the request contains 9 tokens."),
            Kind::ContextOverflow,
        ),
        (413, json!("Request Entity Too Large"), Kind::ContextOverflow),
        (413, json!({"error": {"code": "rate_limit_exceeded"}}), Kind::InvalidRequest),
        (
            429,
            json!({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}),
            Kind::QuotaExhausted,
        ),
        (400, said("You have reached your specified API usage limits."), Kind::QuotaExhausted),
        (400, json!({"object": "error", "type": "invalid_model"}), Kind::NotFound),
        (422, json!({"detail": [{"msg": "extra field"}]}), Kind::InvalidRequest),
        (
            500,
            json!({"error": {"message": "tools param requires --jinja flag"}}),
            Kind::InvalidRequest,
        ),
    ] {
        let error = refused(move || Answer::status(status).body(body.to_string())).await;
        assert_eq!(
            (error.kind(), error.is_transient()),
            (kind, kind == Kind::RateLimited),
            "{error}"
        );
    }
    assert!(
        !refused(|| Answer::status(500).header("x-should-retry", "false")).await.is_transient()
    );
    assert!(refused(|| Answer::status(400).header("x-should-retry", "true")).await.is_transient());
}

#[tokio::test]
async fn a_wait_is_read_in_every_form() {
    let wait = async |name: &'static str, value: &str| {
        let value = value.to_owned();
        refused(move || Answer::status(429).header(name, &value)).await.retry_after()
    };
    assert_eq!(wait("retry-after", "1.5").await, Some(Duration::from_millis(1_500)));
    assert_eq!(wait("retry-after-ms", "250").await, Some(Duration::from_millis(250)));
    assert_eq!(wait("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT").await, Some(Duration::ZERO));
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3_600));
    assert!((1_800..=3_600).contains(&wait("retry-after", &in_an_hour).await.unwrap().as_secs()));
    for nonsense in ["-1", "NaN", "1e99", "soon"] {
        assert_eq!(wait("retry-after", nonsense).await, None);
    }
    let body = r#"{"error":{"details":[{"retryDelay":"7s"}]}}"#;
    let error = refused(move || Answer::status(429).body(body)).await;
    assert_eq!(error.retry_after(), Some(Duration::from_secs(7)));

    assert_eq!(wait("x-ratelimit-reset-tokens", "7.66s").await, Some(Duration::from_millis(7_660)));
    assert_eq!(wait("x-ratelimit-reset-requests", "30").await, Some(Duration::from_secs(30)));
    assert_eq!(wait("x-ratelimit-reset-requests", "2h59m").await, None);
    for (message, millis) in [
        ("Limit 9, Used 8. Please try again in 1.5s. Visit the limits page.", Some(1_500)),
        ("Please try again in 1m20s", Some(80_000)),
        ("Try again in 20ms.", Some(20)),
        ("Please retry after 30 seconds. To raise your limit, ask.", Some(30_000)),
        ("Try again in a while.", None),
    ] {
        let error = refused(move || Answer::status(429).body(message)).await;
        assert_eq!(error.retry_after(), millis.map(Duration::from_millis), "{message}");
    }
}

#[tokio::test]
async fn a_rate_limit_in_a_stream_is_free_only_before_any_output() {
    let limit = r#"{"type":"error","code":"rate_limit_exceeded","message":"Try again in 2s."}"#;
    let error = decode(Api::OpenAiResponses, events(limit)).await.unwrap_err();
    assert!(error.kind() == Kind::RateLimited && error.is_unbilled(), "{error}");
    assert_eq!(error.retry_after(), Some(Duration::from_secs(2)));

    let late = format!("{}\n{limit}", r#"{"type":"response.output_text.delta","delta":"Hi"}"#);
    assert!(!decode(Api::OpenAiResponses, events(&late)).await.unwrap_err().is_unbilled());
}

#[tokio::test]
async fn each_of_googles_filters_is_a_refusal() {
    for reason in ["SAFETY", "ESCALATION", "MODEL_ARMOR", "PUP_LIMITED_DISABLED"] {
        let body = json!({"candidates": [{"finishReason": reason}]}).to_string();
        assert_eq!(decode(Api::Gemini, body).await.unwrap().finish, folkmoot_core::Finish::Refused);
    }
}

#[tokio::test]
async fn a_reply_that_fails_midway_is_transient_and_may_be_billed() {
    for (api, stream) in modes() {
        let server = FakeServer::start(|request| match request.index {
            0 => Answer::text("par").then_error("queue full"),
            1 => Answer::text("par").then_cut(),
            _ => Answer::text("par").then_end(),
        });
        let model = model(provider(&server, api).stream(stream));
        for kind in [Kind::Server, Kind::Interrupted, Kind::Interrupted] {
            let error = greet(&*model).await.unwrap_err();
            assert_eq!(error.kind(), kind, "{api} {stream} {error}");
            assert!(error.is_transient() && !error.is_unbilled() && error.bill().is_none());
        }
    }
}

#[tokio::test]
async fn silence_and_mere_keep_alives_time_out() {
    let answers: [fn() -> Answer; 3] = [
        Answer::stall,
        || Answer::text("par").then_stall(),
        || Answer::endless(Endless::SlowKeepAlives),
    ];
    let attempts = modes().flat_map(|mode| answers.map(|answer| (mode, answer)));
    let attempts = attempts.map(async |((api, stream), answer)| {
        let server = FakeServer::start(move |_| answer());
        let builder =
            provider(&server, api).stream(stream).idle_timeout(Duration::from_millis(200));
        let error = greet(&*model(builder)).await.unwrap_err();
        assert_eq!(error.kind(), Kind::Timeout, "{api} {stream} {error}");
        assert!(!error.is_unbilled() && error.message().contains("idle_timeout_seconds"));
    });
    futures::future::join_all(attempts).await;
}

#[tokio::test]
async fn text_arrives_before_the_finish_and_cancelling_ends_the_call() {
    for &api in Api::ALL {
        let server = FakeServer::start(|_| Answer::text("early").then_stall());
        let model = model(provider(&server, api));
        let (messages, has_text) = ([Message::user("hi")], tokio::sync::Notify::new());
        let (request, mut sink) = (Request::new(&messages), |_: Delta<'_>| has_text.notify_one());
        tokio::select! {
            result = model.generate(&request, &mut sink) => panic!("{api} ended: {result:?}"),
            () = has_text.notified() => {}
        }
        server.idle().await;
    }
}

#[tokio::test]
async fn a_reply_that_never_ends_is_refused() {
    let others =
        [Endless::Line, Endless::KeepAlives, Endless::Body].map(|kind| (Api::OpenAiChat, kind));
    for (api, kind) in Api::ALL.iter().map(|&api| (api, Endless::Text)).chain(others) {
        let server = FakeServer::start(move |_| Answer::endless(kind));
        let messages = [Message::user("hi")];
        let request = Request::new(&messages).max_output_tokens(100);
        let error = send(&*model(provider(&server, api)), request).await.unwrap_err();
        assert_eq!((error.kind(), error.is_transient()), (Kind::InvalidReply, false), "{error}");
        assert!(error.message().contains("limit of"), "{api} {kind:?} {error}");
        server.idle().await;
    }
}

#[tokio::test]
async fn an_oversized_request_is_not_sent() {
    let server = FakeServer::start(|_| Answer::text("ok"));
    // The second is small enough until it is escaped.
    for text in ["a".repeat(MAX_REQUEST_BYTES + 1), "\u{1}".repeat(MAX_REQUEST_BYTES / 6 + 1)] {
        let model = model(provider(&server, Api::OpenAiChat));
        let error = send(&*model, Request::new(&[Message::user(text)])).await.unwrap_err();
        assert!(error.is_unbilled() && error.message().contains("32 MiB"), "{error}");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn an_unreachable_server_is_named_and_costs_nothing() {
    // Bound, so that nobody else gets the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let builder = HttpProvider::builder("lab", Api::Gemini, format!("http://{address}?key={KEY}"));
    let error = greet(&*model(builder)).await.unwrap_err();
    assert!(error.kind() == Kind::Unreachable && error.is_transient() && error.is_unbilled());
    assert!(error.message().contains(&format!("cannot reach http://{address}/v1beta")), "{error}");
    assert!(!format!("{error:?}").contains(KEY));
}

#[tokio::test]
async fn https_to_a_plain_server_is_not_retried() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let model = model(HttpProvider::builder("lab", Api::OpenAiChat, url));
    let serve = async {
        let (stream, _) = listener.accept().await.unwrap();
        stream.writable().await.unwrap();
        stream.try_write(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        stream
    };
    let (result, _open) = tokio::join!(greet(&*model), serve);
    let error = result.unwrap_err();
    assert!(error.is_unbilled() && !error.is_transient(), "{error}");
    assert!(error.message().contains("no secure connection"), "{error}");
}

#[tokio::test]
async fn a_wrong_key_names_its_variable_and_is_never_shown() {
    for &api in Api::ALL {
        let server = FakeServer::start(|request| {
            let (key, gate) = (request.api_key().unwrap(), &request.headers["x-gate"][7..]);
            let echo = format!("\u{1b}[2Jbad {key} {gate} {}{key}", "x".repeat(620));
            match request.index {
                0 => Answer::status(401).body(json!({"error": {"message": echo}}).to_string()),
                1 => Answer::text("par").then_error(echo),
                _ => Answer::raw([echo]),
            }
        });
        let builder = provider(&server, api)
            .api_key_env("LAB_KEY", &Env::empty().with("LAB_KEY", KEY))
            .secret_header("x-gate", Secret::new("Bearer sk-gate-0123456789"));
        assert!(!format!("{builder:?} {:?}", builder.clone().build()).contains("sk-"));
        let model = model(builder);
        for index in 0..3 {
            let error = greet(&*model).await.unwrap_err();
            let message = error.message();
            assert!(message.contains("bad [redacted] [redacted]"), "{message}");
            assert!(!message.contains("sk-") && !message.contains('\u{1b}'), "{message}");
            assert_eq!(message.ends_with("Check the key in LAB_KEY."), index == 0, "{message}");
        }
    }
}

#[tokio::test]
async fn a_404_names_the_model_and_the_address_without_secrets() {
    let server = FakeServer::start(|_| Answer::status(404));
    let url = server.url().replace("://", &format!("://me:{KEY}@")) + "/gw?token=" + KEY;
    let error =
        greet(&*model(HttpProvider::builder("lab", Api::OpenAiChat, url))).await.unwrap_err();
    let message = error.message();
    assert!(message.contains("`lab/m`") && !message.contains(KEY), "{message}");
    assert!(message.contains(&format!("{}/gw/chat/completions ", server.url())), "{message}");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = FakeServer::start(|_| Answer::text("thanks for the key"));
    let target = format!("{}/v1/messages", elsewhere.url());
    let location = target.clone();
    let error = refused(move || Answer::status(307).header("location", &location)).await;
    assert!(error.message().contains(&target) && error.is_unbilled() && !error.is_transient());
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn a_model_that_wants_the_responses_api_says_how_to_switch() {
    let body = r#"{"error":{"message":"To use function tools, use /v1/responses."}}"#;
    let error = refused(move || Answer::status(400).body(body)).await;
    assert!(error.message().ends_with(r#"`api = "openai-responses"` under [providers.lab]."#));
}
