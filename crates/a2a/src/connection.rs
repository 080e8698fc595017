//! Finding an agent by its card, and calling its methods.

use std::collections::VecDeque;
use std::error::Error;
use std::num::NonZeroUsize;
use std::time::Duration;

use a2a::StreamResponse;
use folkmoot_core::text::{excerpt, whole_characters};
use folkmoot_tls::address::{Proxy, uses_tls};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sse_core::{SseDecoder, SseEvent};

const MAX_BYTES: usize = 32 << 20;
const TOO_LARGE: &str = "it sent over 32 MiB at once";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// What went wrong, as a phrase about the agent.
pub(crate) type Result<T> = std::result::Result<T, String>;

#[derive(Debug, Clone)]
pub(crate) struct Connection {
    client: Client,
    endpoint: Url,
    pub(crate) can_stream: bool,
}

impl Connection {
    pub(crate) async fn open(
        url: &Url,
        headers: &HeaderMap,
        proxy: Option<&Proxy>,
    ) -> Result<Self> {
        let uses_tls = uses_tls(url, proxy);
        // Reading the system's roots blocks.
        let tls = tokio::task::spawn_blocking(move || folkmoot_tls::config(uses_tls)).await;
        let builder = Client::builder()
            .tls_backend_preconfigured(tls.map_err(cause)?.map_err(cause)?)
            .redirect(Policy::none())
            .default_headers(headers.clone())
            .user_agent(concat!("folkmoot/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(LONGEST_SILENCE)
            .no_proxy();
        let proxy = proxy.map(Proxy::to_reqwest).transpose().map_err(cause)?;
        let client =
            proxy.into_iter().fold(builder, |it, proxy| it.proxy(proxy)).build().map_err(cause)?;

        let mut card_url = url.clone();
        if !url.path().ends_with(".json") {
            card_url.set_path(&format!(
                "{}/.well-known/agent-card.json",
                url.path().trim_end_matches('/')
            ));
        }
        let card =
            async { parse::<Value>(&body(send(client.get(card_url.clone())).await?).await?) };
        let card = card.await.map_err(|problem| {
            format!("its card at {} cannot be read: {problem}", card_url.path())
        })?;
        let is_ours = |it: &&Value| {
            it["protocolBinding"] == "JSONRPC"
                && it["protocolVersion"].as_str().is_some_and(|version| version.starts_with("1."))
        };
        let interface = card["supportedInterfaces"].as_array().into_iter().flatten().find(is_ours);
        let endpoint = interface.and_then(|it| card_url.join(it["url"].as_str()?).ok());
        let endpoint =
            endpoint.ok_or("its card offers no A2A 1.0 over JSON-RPC; use an agent that does")?;
        if !headers.is_empty() && endpoint.origin() != url.origin() {
            return Err(format!(
                "its card leads to {}, and its headers are not sent to another host; give that address instead",
                endpoint.origin().ascii_serialization()
            ));
        }
        Ok(Self { client, endpoint, can_stream: card["capabilities"]["streaming"] == true })
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        result_in(&body(send(self.request(method, params)).await?).await?)
    }

    pub(crate) async fn stream(&self, params: Value) -> Result<Events> {
        let request = self.request("SendStreamingMessage", params);
        let response = send(request.header(ACCEPT, "text/event-stream")).await?;
        let decoder = SseDecoder::with_limit(NonZeroUsize::new(MAX_BYTES).ok_or(TOO_LARGE)?);
        let content_type = response.headers().get(CONTENT_TYPE);
        Ok(match content_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream")) {
            true => Events { response: Some(response), decoder, ready: VecDeque::new() },
            false => Events {
                response: None,
                decoder,
                ready: [result_in(&body(response).await?)?].into(),
            },
        })
    }

    fn request(&self, method: &str, params: Value) -> RequestBuilder {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.client
            .post(self.endpoint.clone())
            .header(CONTENT_TYPE, "application/json")
            .body(body.to_string())
    }
}

pub(crate) struct Events {
    response: Option<Response>,
    decoder: SseDecoder,
    ready: VecDeque<StreamResponse>,
}

impl Events {
    /// A stream that breaks only ends, since its task goes on and can be asked after.
    pub(crate) async fn next(&mut self) -> Result<Option<StreamResponse>> {
        while self.ready.is_empty()
            && let Some(response) = &mut self.response
            && let Ok(Some(mut chunk)) = response.chunk().await
        {
            while let Some(event) = self.decoder.next(&mut chunk) {
                if let SseEvent::Message(event) = event.map_err(|_| TOO_LARGE)? {
                    self.ready.push_back(result_in(&event.data)?);
                }
            }
        }
        Ok(self.ready.pop_front())
    }
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response =
        request.header("A2A-Version", "1.0").send().await.map_err(|it| cause(it.without_url()))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let advice = match status.as_u16() {
        401 | 403 => "; check its `headers_env`",
        _ if status.is_redirection() => "; give its final address",
        _ => "",
    };
    let said = body(response).await.unwrap_or_default();
    Err(format!("it answered {status} {}{advice}", excerpt(said.trim(), 300)))
}

async fn body(mut response: Response) -> Result<String> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|it| cause(it.without_url()))? {
        bytes.extend(chunk);
        if bytes.len() > MAX_BYTES {
            return Err(TOO_LARGE.to_owned());
        }
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(&whole_characters(text)).map_err(not_a2a)
}

fn result_in<T: DeserializeOwned>(text: &str) -> Result<T> {
    let reply: Value = parse(text)?;
    match reply["error"]["message"].as_str() {
        Some(message) => Err(format!("it refused: {}", excerpt(message, 1_000))),
        None => T::deserialize(&reply["result"]).map_err(not_a2a),
    }
}

fn not_a2a(error: serde_json::Error) -> String {
    format!("its reply is not A2A 1.0 ({error}); check its address")
}

fn cause(error: impl Error) -> String {
    let causes = std::iter::successors(Some(&error as &dyn Error), |&it| it.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
