//! Getting a model's files from Hugging Face, by way of the cache that its own tools use.
//!
//! This is not the `hf-hub` crate because its 1.0 brings a second TLS provider and the Xet client,
//! and its earlier versions bring a second HTTP client and check no hashes.
//!
//! It runs on the loading thread, under a runtime of its own, so it may block on files.

mod cache;
mod client;
mod download;
mod etag;

use std::path::{Path, PathBuf};

use folkmoot_core::{Env, ModelError, ModelErrorKind, Secret};
use tokio_util::sync::CancellationToken;

use self::cache::Cache;
use self::client::{Client, RemoteFile};
use self::etag::Etag;
use crate::load::checkpoint::{
    self, CHAT_TEMPLATE, CONFIG, GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG, WEIGHTS,
    WEIGHTS_INDEX,
};
use crate::provider::Settings;
use crate::source::Repository;
use crate::{DEFAULT_MODEL, Fault, worker};

/// The default model is always these bytes, whatever its repository or a mirror serves later.
const PINNED_COMMIT: &str = "a10cc1512eabd3dde888204e902eca88bddb4951";
const PINNED_FILES: [(&str, &str, u64); 4] = [
    (CONFIG, "4f2ae86545bb5c1d4fcc55644deef86be50a7dee", 846),
    (TOKENIZER_CONFIG, "8c7b22013909450429303ed10be4398bd63f5457", 3_764),
    (TOKENIZER, "f922b1797f0c88e71addc8393787831f2477a4bd", 2_104_556),
    (WEIGHTS, "e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e", 723_674_912),
];

pub(crate) fn token(env: &Env) -> Option<Secret> {
    env.get("HF_TOKEN").map(Secret::new)
}

/// The folder or GGUF file of `repository`. If the cache has all of it, nothing is sent.
pub(crate) fn fetch(
    repository: &Repository,
    settings: &Settings,
    cancel: &CancellationToken,
) -> Result<PathBuf, ModelError> {
    let is_default = repository.id == DEFAULT_MODEL && repository.gguf.is_none();
    let unnamed = if is_default { PINNED_COMMIT } else { "main" };
    let revision = repository.revision.as_deref().unwrap_or(unnamed);
    let cache = Cache::new(&settings.env, &repository.id)?;
    let model_in = |snapshot: PathBuf| match &repository.gguf {
        Some(file) => snapshot.join(file),
        None => snapshot,
    };

    let cached = cache.commit_of(revision).map(|commit| model_in(cache.snapshot(&commit)));
    if let Some(path) = cached.filter(|path| path.is_file() || is_whole_checkpoint(path)) {
        return Ok(path);
    }
    if is_offline(&settings.env) {
        return Err(ModelError::setup(format!(
            "{} is not in the cache at {}, and HF_HUB_OFFLINE forbids a download. Unset it, or copy \
             the model there",
            repository.id,
            cache.root().display(),
        )));
    }

    let mut fetch = Fetch {
        client: Client::new(&settings.env, &repository.id)?,
        cache: &cache,
        settings,
        repository,
        revision: revision.to_owned(),
        is_pinned: is_default && revision == PINNED_COMMIT,
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| ModelError::setup(format!("cannot start a download: {error}")))?;
    let outcome = runtime.block_on(cancel.run_until_cancelled(fetch.model()));
    outcome.ok_or_else(worker::cancelled)??;
    cache.remember(revision, &fetch.revision)?;
    Ok(model_in(cache.snapshot(&fetch.revision)))
}

fn is_offline(env: &Env) -> bool {
    let value = env.get("HF_HUB_OFFLINE").unwrap_or_default();
    ["1", "true", "yes", "on"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
}

/// The weights come last, so with them the optional files are there too.
fn is_whole_checkpoint(folder: &Path) -> bool {
    let has = |file: &str| folder.join(file).is_file();
    [CONFIG, TOKENIZER, TOKENIZER_CONFIG].into_iter().all(has)
        && checkpoint::weight_files(folder).is_ok_and(|files| files.iter().all(|file| has(file)))
}

struct Fetch<'a> {
    client: Client,
    cache: &'a Cache,
    settings: &'a Settings,
    repository: &'a Repository,
    /// After the first file this is its commit, so a push meanwhile cannot mix two versions.
    revision: String,
    is_pinned: bool,
}

impl Fetch<'_> {
    async fn model(&mut self) -> Result<(), ModelError> {
        let Repository { id, gguf, .. } = self.repository;
        if let Some(file) = gguf {
            return self.required(file).await;
        }
        let unusable = |fault: Fault| ModelError::setup(format!("cannot use {id}: {fault}"));

        self.required(CONFIG).await?;
        let folder = self.cache.snapshot(&self.revision);
        checkpoint::check_config(&folder).map_err(unusable)?;
        for file in [TOKENIZER_CONFIG, TOKENIZER] {
            self.required(file).await?;
        }
        for file in [GENERATION_CONFIG, CHAT_TEMPLATE, WEIGHTS_INDEX] {
            self.optional(file).await?;
        }
        for file in checkpoint::weight_files(&folder).map_err(unusable)? {
            self.required(&file).await?;
        }
        Ok(())
    }

    async fn required(&mut self, file: &str) -> Result<(), ModelError> {
        if self.optional(file).await? {
            return Ok(());
        }
        let id = &self.repository.id;
        let message = format!(
            "Hugging Face has no {file} in {id}. Check the name; a repository needs safetensors \
             weights, or else name one of its GGUF files, as in local/{id}/FILE.gguf"
        );
        Err(ModelError::new(ModelErrorKind::NotFound, message).unbilled())
    }

    /// Puts `file` in the snapshot, and says whether the repository has it.
    async fn optional(&mut self, file: &str) -> Result<bool, ModelError> {
        let remote = if self.is_pinned {
            pinned(file)
        } else {
            self.client.find(&self.revision, file).await?
        };
        let Some(remote) = remote else { return Ok(false) };
        download::download(&self.client, self.cache, &remote, &*self.settings.on_progress).await?;
        self.revision = remote.commit;
        Ok(true)
    }
}

fn pinned(file: &str) -> Option<RemoteFile> {
    let &(_, etag, size) = PINNED_FILES.iter().find(|(name, ..)| *name == file)?;
    let (name, commit) = (file.to_owned(), PINNED_COMMIT.to_owned());
    Some(RemoteFile { name, commit, etag: Etag::parse(etag)?, size: Some(size) })
}
