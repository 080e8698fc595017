//! From files on disk to a running model.

pub(crate) mod checkpoint;
mod config;
mod gguf;
mod gguf_tokenizer;
mod shards;

use std::path::Path;

use tokio_util::sync::CancellationToken;

use crate::batch::Batcher;
use crate::chat::{ChatTemplate, Vocabulary};
use crate::engine::Engine;
use crate::net::{Llama, Shape, Tensors};
use crate::{Fault, worker};

/// A model whose weights are yet to be read.
struct Opened {
    shape: Shape,
    vocabulary: Vocabulary,
    template: ChatTemplate,
    tensors: Box<dyn Tensors + Send>,
}

/// Loads the checkpoint folder or GGUF file at `path`. It blocks.
pub(crate) fn load(
    path: &Path,
    threads: usize,
    cancel: &CancellationToken,
) -> Result<Batcher, Fault> {
    let Opened { shape, vocabulary, template, mut tensors } =
        if path.is_dir() { checkpoint::open(path)? } else { gguf::open(path)? };
    let threads = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|index| format!("folkmoot-cpu-{index}"))
        .build()?;
    let keep_going =
        || if cancel.is_cancelled() { Err(worker::cancelled().into()) } else { Ok(()) };
    let net = threads.install(|| Llama::load(shape, &mut *tensors, &keep_going))?;
    Batcher::start(Engine::new(net, vocabulary, template, threads))
}

/// The fault of a sound model that uses something which is not implemented.
fn unsupported(what: impl std::fmt::Display) -> Fault {
    format!(
        "{what}, and the local provider runs only plain Llama-family models. Choose another, or \
         serve this one with Ollama or llama-server"
    )
    .into()
}

fn damaged(file: &Path, cause: impl std::fmt::Display) -> Fault {
    // A cached file is a link, and it is the target that has to go.
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    // candle may add a backtrace.
    let cause = cause.to_string();
    let cause = cause.lines().next().unwrap_or_default();
    format!(
        "{} is damaged or of another format ({cause}). Delete it and get it again",
        file.display()
    )
    .into()
}

fn check_dimensions(name: &str, found: &[usize], wanted: &[usize]) -> Result<(), Fault> {
    if found == wanted {
        return Ok(());
    }
    Err(format!("{name} has the dimensions {found:?}, where its settings need {wanted:?}").into())
}
