//! The provider, and the settings that its models share.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use folkmoot_core::{Env, Model, ModelError, Provider, Secret};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::batch::MOST_REPLIES;
use crate::model::{LazyEngine, LocalModel};
use crate::source::Source;

/// The model that `local/default` stands for. It is small, and is for trying things out.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// Past this, a step of the network is too small to share out and memory is the limit.
const MOST_THREADS_BY_DEFAULT: usize = 16;

/// How far a model is from its first answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// A file is being fetched into the cache.
    Downloading {
        /// Its name in the repository.
        file: String,
        /// The bytes on disk, those of an earlier, interrupted download included.
        done: u64,
        /// Its size in bytes, if the server gives it.
        total: Option<u64>,
    },
    /// The weights are being read into memory.
    Loading {
        /// The repository or path.
        model: String,
    },
    /// The model can answer. A download or load that fails ends without this.
    Ready,
}

/// Models that run inside this process.
///
/// A model's name is one of these:
///
/// | name | meaning |
/// |---|---|
/// | `default` | [`DEFAULT_MODEL`] |
/// | `owner/repository` | safetensors weights on Hugging Face |
/// | `owner/repository/file.gguf` | one GGUF file on Hugging Face |
/// | either, with `@revision` | the same, at a branch, tag or commit |
/// | a path | a folder with safetensors weights, or a GGUF file |
///
/// Each model is loaded on first use, once, and stays in memory while the provider or a handle to
/// the model lives. Up to eight replies are made at once, those of one model in one batch. Clones
/// share the models and that limit.
#[derive(Clone)]
pub struct LocalProvider {
    settings: Settings,
    base_dir: PathBuf,
    engines: Arc<Mutex<HashMap<Source, Arc<LazyEngine>>>>,
    slots: Arc<Semaphore>,
}

impl LocalProvider {
    /// A provider that reads `HF_HOME`, `HF_HUB_CACHE`, `HF_ENDPOINT`, `HF_HUB_OFFLINE`,
    /// `HF_TOKEN`, `RAYON_NUM_THREADS` and the home folder from `env`.
    pub fn new(env: &Env) -> Self {
        Self {
            settings: Settings { env: env.clone(), on_progress: Arc::new(|_| {}) },
            base_dir: PathBuf::new(),
            engines: Arc::default(),
            slots: Arc::new(Semaphore::new(MOST_REPLIES)),
        }
    }

    /// Sets the folder that relative model paths start from. The default is the current one.
    #[must_use]
    pub fn base_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.base_dir = path.into();
        self
    }

    /// Calls `report`, from another thread, while a model downloads and loads.
    #[must_use]
    pub fn on_progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.settings.on_progress = Arc::new(report);
        self
    }
}

impl Provider for LocalProvider {
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        let source = Source::parse(name, &self.base_dir, &self.settings.env)?;
        let mut engines = self.engines.lock();
        let engine = engines.entry(source).or_insert_with_key(|source| {
            Arc::new(LazyEngine::new(source.clone(), self.settings.clone()))
        });
        Ok(Arc::new(LocalModel::new(name, Arc::clone(engine), Arc::clone(&self.slots))))
    }

    fn secrets(&self) -> Vec<Secret> {
        crate::hub::token(&self.settings.env).into_iter().collect()
    }
}

impl fmt::Debug for LocalProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalProvider").field("base_dir", &self.base_dir).finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) env: Env,
    pub(crate) on_progress: Arc<dyn Fn(Progress) + Send + Sync>,
}

impl Settings {
    /// The variable is rayon's because candle's kernels, which have their own threads, obey it.
    pub(crate) fn threads(&self) -> usize {
        let asked = self.env.get("RAYON_NUM_THREADS").and_then(|count| count.parse().ok());
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        asked.map_or(cores.min(MOST_THREADS_BY_DEFAULT), NonZeroUsize::get)
    }
}
