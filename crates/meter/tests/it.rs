//! The meter between a plain HTTP client and a server that bills all that it is allowed.

use std::sync::Arc;

use base64::Engine;
use folkmoot_core::{Budget, Price, Secret, Spend};
use folkmoot_meter::{Endpoint, Meter, Visit};
use folkmoot_providers::http::{Api, HttpProvider};
use folkmoot_runtime::{OutsideBooks, Pool, Runtime};
use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::{Value, json};

const KEY: &str = "sk-real-0123456789";

struct Rig {
    server: FakeServer,
    endpoint: Endpoint,
    visit: Visit,
    books: OutsideBooks,
    pool: Pool,
    key: String,
    client: reqwest::Client,
}

impl Rig {
    fn new(
        budget: Budget,
        answer: impl Fn(&FakeRequest) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::on(FakeServer::start(answer).lenient(), budget)
    }

    fn on(server: FakeServer, budget: Budget) -> Self {
        let price = Price::new("1".parse().unwrap(), "2".parse().unwrap());
        let provider =
            |name, api| HttpProvider::builder(name, api, server.url()).api_key(Secret::new(KEY));
        let named =
            [("openai", Api::OpenAiChat), ("anthropic", Api::Anthropic), ("gemini", Api::Gemini)];
        let meter = named.into_iter().fold(Meter::new(), |meter, (name, api)| {
            meter.provider(name, provider(name, api).price(price).build().unwrap())
        });
        let endpoint = meter
            .provider("unpriced", provider("unpriced", Api::OpenAiChat).build().unwrap())
            .open(None)
            .unwrap();
        let pool = Runtime::builder().build().collaborate().budget(budget).open().unwrap();
        let books = pool.outside_books("program");
        let key = endpoint
            .environment(&folkmoot_core::Env::empty(), &[])
            .get("OPENAI_API_KEY")
            .unwrap()
            .to_owned();
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(folkmoot_tls::config(false).unwrap())
            .no_proxy()
            .build()
            .unwrap();
        Self { visit: endpoint.visit(books.books()), server, endpoint, books, pool, key, client }
    }

    fn post(&self, path: &str, body: &Value) -> reqwest::RequestBuilder {
        let (provider, route) = path.split_once('/').unwrap();
        self.client
            .post(format!("{}/{route}", self.endpoint.url(provider)))
            .bearer_auth(&self.key)
            .body(body.to_string())
    }

    async fn ask(&self, (path, body): &(String, Value)) -> (u16, String) {
        let response = self.post(path, body).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap_or_default())
    }

    /// What was charged, once all requests have ended.
    async fn spent(self) -> (Spend, FakeServer) {
        self.visit.end().await;
        drop(self.books);
        (self.pool.close().await.unwrap().spend(), self.server)
    }
}

/// A request in `api` with `extra` laid over it.
fn request(api: Api, stream: bool, extra: Value) -> (String, Value) {
    let messages = json!([{"role": "user", "content": "Ship?"}]);
    let (path, mut body) = match api {
        Api::OpenAiChat => (
            "openai/chat/completions",
            json!({"model": "m", "stream": stream, "messages": messages}),
        ),
        Api::OpenAiResponses => {
            ("openai/responses", json!({"model": "m", "stream": stream, "input": "Ship?"}))
        }
        Api::Anthropic => (
            "anthropic/v1/messages?beta=true",
            json!({"model": "m", "stream": stream, "max_tokens": 8_000, "messages": messages}),
        ),
        _ => (
            if stream {
                "gemini/v1beta/models/m:streamGenerateContent?alt=sse"
            } else {
                "gemini/v1beta/models/m:generateContent"
            },
            json!({"contents": [{"role": "user", "parts": [{"text": "Ship?"}]}]}),
        ),
    };
    body.as_object_mut().unwrap().extend(extra.as_object().cloned().unwrap_or_default());
    (path.to_owned(), body)
}

#[tokio::test]
async fn two_hundred_requests_at_once_stay_under_a_cap_and_use_it() {
    let rig = Rig::new(Budget::tokens(500_000), |_| Answer::text("Yes, ship."));
    let requests: Vec<_> =
        (0..200).map(|it| request(Api::ALL[it % 4], it % 8 < 4, json!({}))).collect();
    let replies = futures::future::join_all(requests.iter().map(|it| rig.ask(it))).await;
    for ((path, _), (status, body)) in requests.iter().zip(&replies).filter(|(_, it)| it.0 != 200) {
        let (refusal, word) = match &path[..3] {
            "ope" => (429, "insufficient_quota"),
            "ant" => (429, "billing_error"),
            _ => (400, "FAILED_PRECONDITION"),
        };
        assert!(*status == refusal && body.contains(word), "{path}: {status} {body}");
    }
    assert!(rig.books.refused_by().is_some());
    let (spent, server) = rig.spent().await;
    assert!((490_000..=500_000).contains(&server.bill().total_tokens()));
    assert_eq!(
        (spent.total_tokens(), spent.overruns, spent.is_estimated()),
        (server.bill().total_tokens(), 0, false)
    );
}

#[tokio::test]
async fn what_is_not_known_passes_both_ways_and_only_the_real_key_goes_out() {
    for api in Api::ALL {
        let rig = Rig::new(Budget::unlimited(), |it| match it.index {
            0 => Answer::text("Yes.").header("x-request-id", "7"),
            _ => Answer::status(418).body(format!("no tea for {KEY}")).header("retry-after", "3"),
        });
        let (path, body) = request(*api, true, json!({"novel": {"big": u64::MAX, "small": 0.1}}));
        let post =
            rig.post(&path, &body).header("anthropic-beta", "new").header("x-api-key", "a-login");
        assert_eq!(post.send().await.unwrap().headers()["x-request-id"], "7");
        let sent = &rig.server.requests()[0];
        assert_eq!(
            (&sent.json["novel"], &*sent.headers["anthropic-beta"], sent.api_key()),
            (&body["novel"], "new", Some(KEY))
        );
        assert!(sent.path.ends_with(path.split_once('?').map_or("", |it| it.1)));
        assert!(sent.headers.values().all(|it| !it.contains(&rig.key) && it != "a-login"));
        assert_eq!(rig.ask(&(path, body)).await, (418, "no tea for [redacted]".to_owned()));
        assert_eq!(rig.spent().await.0.calls, 1);
    }
}

#[tokio::test]
async fn a_stream_is_not_held_back_and_a_client_that_hangs_up_is_charged_its_hold() {
    for api in Api::ALL {
        let rig = Rig::new(Budget::tokens(20_000), |_| Answer::text("Early words").then_stall());
        let (path, body) = request(*api, true, json!({}));
        for _ in 0..4 {
            let (mut response, mut seen) =
                (rig.post(&path, &body).send().await.unwrap(), Vec::new());
            while response.status() == 200 && !String::from_utf8_lossy(&seen).contains("words") {
                seen.extend(response.chunk().await.unwrap().unwrap());
            }
        }
        rig.server.idle().await;
        let (spent, server) = rig.spent().await;
        assert!(server.bill().calls == 3 && spent.is_estimated(), "{api}: {spent}");
        assert!((server.bill().total_tokens()..=20_000).contains(&spent.total_tokens()));
    }
}

#[tokio::test]
async fn a_reply_with_no_usage_or_no_end_is_charged_its_hold() {
    let answers: [fn() -> Answer; 3] = [
        || Answer::text("Yes.").without_usage(),
        || Answer::text("Yes.").then_cut(),
        || Answer::raw(["what?"]),
    ];
    for (api, answer) in Api::ALL.iter().flat_map(|api| answers.map(|it| (*api, it))) {
        let rig = Rig::new(Budget::tokens(20_000), move |_| answer());
        for stream in [true, false, true, false] {
            let (path, body) = request(api, stream, json!({}));
            if let Ok(response) = rig.post(&path, &body).send().await {
                drop(response.bytes().await);
            }
        }
        let (spent, server) = rig.spent().await;
        assert!(
            (server.bill().total_tokens()..=20_000).contains(&spent.total_tokens())
                && spent.calls == 3,
            "{api}: {spent}"
        );
    }
}

#[tokio::test]
async fn the_usage_of_a_chat_stream_is_asked_for_and_shown_only_to_a_client_that_asked() {
    let rig = Rig::new(Budget::unlimited(), |_| Answer::text("Yes.").usage(3, 4));
    let (_, plain) = rig.ask(&request(Api::OpenAiChat, true, json!({}))).await;
    let (_, counted) = rig
        .ask(&request(Api::OpenAiChat, true, json!({"stream_options": {"include_usage": true}})))
        .await;
    assert!(!plain.contains("usage") && plain.contains("[DONE]") && counted.contains("usage"));
    assert_eq!(rig.server.requests()[0].json["stream_options"], json!({"include_usage": true}));
    assert_eq!(rig.spent().await.0.total_tokens(), 14);
}

#[tokio::test]
async fn several_choices_and_thinking_share_the_lowered_limit_however_it_is_spelled() {
    let cases = [
        (
            Api::OpenAiChat,
            json!({"n": "4", "max_completion_tokens": 9e3, "max_tokens": -1}),
            "/max_tokens",
            4,
        ),
        (
            Api::Gemini,
            json!({"generation_config": {"candidate_count": 8, "max_output_tokens": 9_000}}),
            "/generationConfig/maxOutputTokens",
            8,
        ),
        (
            Api::Anthropic,
            json!({"thinking": {"type": "enabled", "budget_tokens": 7_999}}),
            "/max_tokens",
            1,
        ),
    ];
    for (api, extra, limit, choices) in cases {
        let rig = Rig::new(Budget::tokens(4_000), |_| Answer::text("Yes."));
        assert_eq!(rig.ask(&request(api, false, extra)).await.0, 200);
        let sent = &rig.server.requests()[0].json;
        let limit = sent.pointer(limit).unwrap().as_u64().unwrap();
        assert!(
            (3_500..4_000).contains(&(limit * choices)) && !sent.to_string().contains("9000"),
            "{sent}"
        );
        assert!(
            sent["thinking"]["budget_tokens"]
                .as_u64()
                .is_none_or(|it| (1_024..limit).contains(&it))
        );
    }
}

#[tokio::test]
async fn what_has_no_bound_or_has_another_key_is_never_sent() {
    use Api::{Anthropic, Gemini, OpenAiChat, OpenAiResponses};
    let rig = Rig::new(Budget::usd(1.0), |_| Answer::text("Yes."));
    let says = |part: Value| json!({"messages": [{"role": "user", "content": [part]}]});
    let mut refused = [
        (OpenAiResponses, json!({"tools": [{"type": "function", "name": "f"}, {"type": "web_search"}]})),
        (OpenAiResponses, json!({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]})),
        (OpenAiResponses, json!({"previous_response_id": "resp_elsewhere"})),
        (OpenAiResponses, json!({"background": true})),
        (OpenAiChat, json!({"web_search_options": {}})),
        (OpenAiChat, json!({"service_tier": "priority"})),
        (OpenAiChat, json!({"n_predict": -1})),
        (OpenAiChat, says(json!({"type": "input_audio", "input_audio": {"data": ""}}))),
        (Anthropic, json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]})),
        (Anthropic, json!({"speed": "fast"})),
        (Anthropic, says(json!({"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}}))),
        (Gemini, json!({"tools": [{"functionDeclarations": [], "google_search": {}}]})),
        (Gemini, json!({"generationConfig": {"responseModalities": ["IMAGE"]}})),
    ]
    .map(|(api, extra)| request(api, false, extra))
    .to_vec();
    let routes = [
        "openai/images/generations",
        "openai/batches",
        "anthropic/v1/messages/batches",
        "gemini/v1beta/models/m:predict",
        "gemini/v1beta/models/..%2f..:generateContent",
    ];
    refused.extend(routes.map(|path| (path.to_owned(), json!({"model": "m"}))));
    for request in &refused {
        let (status, body) = rig.ask(request).await;
        assert!(status == 400 && body.contains("no bound"), "{request:?}: {status} {body}");
    }
    let (path, body) = request(OpenAiChat, false, json!({}));
    assert!(
        rig.ask(&(path.replace("openai", "unpriced"), body.clone()))
            .await
            .1
            .contains("price is unknown")
    );
    assert_eq!(rig.ask(&(path.replace("openai", "elsewhere"), body.clone())).await.0, 401);
    let other = rig
        .client
        .post(format!("{}/chat/completions", rig.endpoint.url("openai")))
        .bearer_auth(KEY)
        .body(body.to_string());
    assert_eq!(other.send().await.unwrap().status(), 401);
    assert_eq!((rig.books.refused_by(), rig.server.requests().len()), (None, 0));
}

#[tokio::test]
async fn an_image_is_held_by_its_pixels_and_not_by_its_bytes() {
    let image =
        base64::prelude::BASE64_STANDARD.encode(folkmoot_testkit::samples::png(2_000, 2_000, 0));
    let url = format!("data:image/png;base64,{image}");
    let says = |part: Value| json!([{"role": "user", "content": [part]}]);
    for (api, extra) in [
        (
            Api::OpenAiChat,
            json!({"messages": says(json!({"type": "image_url", "image_url": {"url": url}}))}),
        ),
        (
            Api::OpenAiResponses,
            json!({"input": says(json!({"type": "input_image", "image_url": url}))}),
        ),
        (
            Api::Anthropic,
            json!({"messages": says(json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image}}))}),
        ),
        (
            Api::Gemini,
            json!({"contents": [{"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": image}}]}]}),
        ),
    ] {
        let rig = Rig::new(Budget::tokens(40_000), |_| Answer::text("A square."));
        let request = request(api, false, extra);
        while rig.ask(&request).await.0 == 200 {}
        let (spent, server) = rig.spent().await;
        assert!(
            spent.calls > 1 && spent.overruns == 0 && server.bill().total_tokens() <= 40_000,
            "{api}: {spent}"
        );
    }
}

#[tokio::test]
async fn a_long_conversation_is_held_by_what_was_reported_or_counted() {
    let long = json!({"role": "user", "content": "word ".repeat(4_000)});
    let rig = Rig::new(Budget::tokens(30_000), |_| Answer::text("Yes.").usage(5_000, 10));
    let mut messages = vec![long.clone()];
    while rig.ask(&request(Api::OpenAiChat, false, json!({"messages": messages}))).await.0 == 200 {
        messages.extend([
            json!({"role": "assistant", "content": "Yes."}),
            json!({"role": "user", "content": "And?"}),
        ]);
    }
    assert_eq!(rig.spent().await.0.calls, 5);

    let rig =
        Rig::on(FakeServer::start(|_| Answer::text("Yes.")).count_tokens(4), Budget::tokens(8_000));
    assert_eq!(rig.ask(&request(Api::Anthropic, true, json!({"messages": [long]}))).await.0, 200);
    assert!(rig.server.bill().total_tokens() <= 8_000);
}

#[tokio::test]
async fn writing_to_the_cache_for_an_hour_costs_double() {
    let usage = json!({"input_tokens": 1, "cache_creation_input_tokens": 100, "output_tokens": 1});
    let reply = json!({"content": [{"type": "text", "text": "Yes."}], "stop_reason": "end_turn", "usage": usage}).to_string();
    let reply = Arc::new(reply);
    let rig = Rig::new(Budget::usd(1.0), move |_| Answer::raw([reply.to_string()]));
    let system = json!([{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]);
    rig.ask(&request(Api::Anthropic, false, json!({"system": system}))).await;
    assert_eq!(rig.spent().await.0.priced.nanos(), 203_000);
}
