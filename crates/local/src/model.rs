//! The async face of a [`Batcher`].

use std::sync::{Arc, OnceLock};

use folkmoot_core::model::{Measure, ModelInfo, Permit, Sink};
use folkmoot_core::{Model, ModelError, Price, Reply, Request, async_trait};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};

use crate::batch::Batcher;
use crate::engine::Job;
use crate::generation::{Generation, Update};
use crate::provider::{Progress, Settings};
use crate::source::Source;
use crate::{hub, load, worker};

/// Room for a few paragraphs. The default model has nothing to add after that.
const DEFAULT_MODEL_MAX_OUTPUT_TOKENS: u64 = 256;

pub(crate) struct LocalModel {
    info: ModelInfo,
    engine: Arc<LazyEngine>,
    slots: Arc<Semaphore>,
}

impl LocalModel {
    pub(crate) fn new(name: &str, engine: Arc<LazyEngine>, slots: Arc<Semaphore>) -> Self {
        let info = ModelInfo::new(format!("local/{name}")).price(Price::FREE).max_output_tokens(
            engine.source.is_default().then_some(DEFAULT_MODEL_MAX_OUTPUT_TOKENS),
        );
        Self { info, engine, slots }
    }
}

#[async_trait]
impl Model for LocalModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn measure(&self, request: &Request<'_>) -> Result<Option<Measure>, ModelError> {
        let batcher = self.engine.get().await?;
        let job = Job::from(request);
        worker::run(move |_| batcher.engine().measure(&job).map(Some)).await
    }

    async fn admit(&self, _tokens: u64) -> Result<Permit, ModelError> {
        // The semaphore is never closed.
        Ok(Permit::holding(Arc::clone(&self.slots).acquire_owned().await))
    }

    async fn generate(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let batcher = self.engine.get().await?;
        let mut job = Job::from(request);
        job.max_output_tokens =
            job.max_output_tokens.min(self.info.max_output_tokens.unwrap_or(u64::MAX));

        let (sender, mut updates) = mpsc::unbounded_channel();
        let prepare = move |_: &_| {
            batcher.submit(Generation::new(batcher.engine(), job, sender)?);
            Ok(())
        };
        worker::run(prepare).await?;
        loop {
            match updates.recv().await.ok_or_else(worker::panicked)? {
                Update::Piece(piece) => sink(piece.as_delta()),
                Update::End(reply) => return reply,
            }
        }
    }
}

type Load = BoxFuture<'static, Result<Arc<Batcher>, ModelError>>;

/// An engine that is loaded on first use.
///
/// Callers that arrive during a load share it and its outcome. It stops when the last of them is
/// gone, and a failure is not remembered.
pub(crate) struct LazyEngine {
    source: Source,
    settings: Settings,
    loaded: Arc<OnceLock<Arc<Batcher>>>,
    loading: Mutex<Option<WeakShared<Load>>>,
}

impl LazyEngine {
    pub(crate) fn new(source: Source, settings: Settings) -> Self {
        Self { source, settings, loaded: Arc::default(), loading: Mutex::default() }
    }

    async fn get(&self) -> Result<Arc<Batcher>, ModelError> {
        match self.loaded.get() {
            Some(engine) => Ok(Arc::clone(engine)),
            None => self.join_or_start_load().await,
        }
    }

    fn join_or_start_load(&self) -> Shared<Load> {
        let mut loading = self.loading.lock();
        let running = loading.as_ref().and_then(WeakShared::upgrade);
        running.filter(|load| load.peek().is_none()).unwrap_or_else(|| {
            let load = self.load().shared();
            *loading = load.downgrade();
            load
        })
    }

    fn load(&self) -> Load {
        let (source, settings) = (self.source.clone(), self.settings.clone());
        let loaded = Arc::clone(&self.loaded);
        Box::pin(worker::run(move |cancel| {
            if let Some(engine) = loaded.get() {
                return Ok(Arc::clone(engine));
            }
            let path = match &source {
                Source::Path(path) => path.clone(),
                Source::Hub(repository) => hub::fetch(repository, &settings, cancel)?,
            };
            (settings.on_progress)(Progress::Loading { model: source.to_string() });
            let engine = load::load(&path, settings.threads(), cancel).map_err(|fault| {
                ModelError::setup(format!("cannot load the model at {}: {fault}", path.display()))
            })?;
            tracing::debug!(model = %source, "loaded");
            (settings.on_progress)(Progress::Ready);
            Ok(Arc::clone(loaded.get_or_init(|| Arc::new(engine))))
        }))
    }
}
