//! One HTTP client for each provider, built when it is first needed.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use folkmoot_core::ModelError;
use folkmoot_tls::address::{Proxy, uses_tls};
use reqwest::Client;
use reqwest::redirect::Policy;
use tokio::sync::OnceCell;

use super::endpoint::Endpoint;

type AnyError = Box<dyn Error + Send + Sync>;

pub(super) struct LazyClient {
    pooling: OnceCell<Client>,
    one_shot: OnceCell<Client>,
    stopped_pooling: AtomicBool,
    uses_tls: bool,
    pub proxy: Option<Proxy>,
    pub connect_timeout: Duration,
}

impl LazyClient {
    pub(super) fn new(
        endpoint: &Endpoint,
        proxy: Option<Proxy>,
        connect_timeout: Duration,
    ) -> Self {
        let uses_tls = uses_tls(endpoint.url(), proxy.as_ref());
        let (pooling, one_shot, stopped_pooling) = Default::default();
        Self { pooling, one_shot, stopped_pooling, uses_tls, proxy, connect_timeout }
    }

    /// From now on every request gets a connection of its own.
    pub(super) fn stop_pooling(&self) {
        self.stopped_pooling.store(true, Ordering::Relaxed);
    }

    /// Safe to cancel.
    pub(super) async fn get(&self) -> Result<&Client, ModelError> {
        let pools = !self.stopped_pooling.load(Ordering::Relaxed);
        let client = if pools { &self.pooling } else { &self.one_shot };
        // Boxed, or every call in flight would carry the room that the first one needs.
        client.get_or_try_init(|| Box::pin(self.build(pools))).await.map_err(|error| {
            ModelError::setup(format!(
                "no HTTP client could be set up ({error}); check that the system's root \
                 certificates are installed"
            ))
        })
    }

    async fn build(&self, pools: bool) -> Result<Client, AnyError> {
        // Reading the system's roots blocks, and costs more than the rest of a plain-HTTP call.
        let tls = if self.uses_tls {
            tokio::task::spawn_blocking(|| folkmoot_tls::config(true)).await??
        } else {
            folkmoot_tls::config(false)?
        };
        let mut builder = Client::builder()
            .tls_backend_preconfigured(tls)
            // A redirect would carry the key's header to wherever it points.
            .redirect(Policy::none())
            .connect_timeout(self.connect_timeout)
            .pool_max_idle_per_host(if pools { usize::MAX } else { 0 })
            .no_proxy();
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(proxy.to_reqwest()?);
        }
        Ok(builder.build()?)
    }
}
