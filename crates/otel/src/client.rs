//! The HTTP client of the exporter's thread.

use std::error::Error;
use std::fmt;
use std::io::Read;
use std::sync::{Arc, OnceLock};

use folkmoot_core::async_trait;
use folkmoot_tls::address::uses_tls;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use parking_lot::Mutex;
use reqwest::blocking;
use reqwest::redirect::Policy;

use crate::settings::Settings;

const MAX_RESPONSE_BYTES: u64 = 1 << 20;

/// Why the latest request got no response. The SDK keeps that to itself.
pub(crate) type Failure = Arc<Mutex<Option<String>>>;

pub(crate) struct Client {
    settings: Settings,
    /// Made at first use: a blocking client cannot be made on an async thread, and loading the
    /// system's certificates takes time.
    http: OnceLock<Result<blocking::Client, String>>,
    failure: Failure,
}

impl Client {
    pub(crate) fn new(settings: Settings, failure: Failure) -> Self {
        Self { settings, http: OnceLock::new(), failure }
    }

    fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let http = self.http.get_or_init(|| build(&self.settings).map_err(|error| cause(&*error)));
        let (head, body) = request.into_parts();
        let reply = (http.as_ref().map_err(String::clone)?)
            .post(self.settings.url.clone())
            .headers(head.headers)
            .headers(self.settings.headers.clone())
            .body(body)
            .send()
            .map_err(reqwest::Error::without_url)?;
        let mut response = Response::new(Vec::new());
        *response.status_mut() = reply.status();
        *response.headers_mut() = reply.headers().clone();
        reply.take(MAX_RESPONSE_BYTES).read_to_end(response.body_mut())?;
        Ok(response.map(Bytes::from))
    }
}

#[async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let result = self.send(request);
        let failure = result.as_ref().err().map(|error| cause(&**error));
        *self.failure.lock() = failure;
        result
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

fn build(settings: &Settings) -> Result<blocking::Client, HttpError> {
    let tls = match &settings.roots {
        Some(roots) => folkmoot_tls::config_with_roots(roots.clone())?,
        None => folkmoot_tls::config(uses_tls(&settings.url, settings.proxy.as_ref()))?,
    };
    let mut builder = blocking::Client::builder()
        .tls_backend_preconfigured(tls)
        // A redirect would take the headers, which hold keys, to another host.
        .redirect(Policy::none())
        .timeout(settings.timeout)
        .no_proxy();
    if let Some(proxy) = &settings.proxy {
        builder = builder.proxy(proxy.to_reqwest()?);
    }
    Ok(builder.build()?)
}

fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .last()
        .unwrap_or(error)
        .to_string()
}
