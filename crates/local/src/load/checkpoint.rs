//! A folder as Hugging Face's `transformers` saves it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use serde_json::Value;

use super::shards::Shards;
use super::{Opened, config, damaged};
use crate::Fault;
use crate::chat::{ChatTemplate, Vocabulary};
use crate::source::is_plain_path;

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const GENERATION_CONFIG: &str = "generation_config.json";
pub(crate) const CHAT_TEMPLATE: &str = "chat_template.jinja";
pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

pub(super) fn open(folder: &Path) -> Result<Opened, Fault> {
    let config = required(folder, CONFIG)?;
    let shape = config::shape(&config)?;
    let tokenizer = required(folder, TOKENIZER)?;
    let settings = required(folder, TOKENIZER_CONFIG)?;
    let generation = read_json(folder, GENERATION_CONFIG)?.unwrap_or_default();

    let token =
        |key| settings[key].as_str().or(settings[key]["content"].as_str()).unwrap_or_default();
    let source = read_text(folder, CHAT_TEMPLATE)?.or_else(|| template_in(&settings));
    let template = ChatTemplate::new(source, token("bos_token"), token("eos_token"))?;

    let added = tokenizer["added_tokens"].as_array().into_iter().flatten();
    let named =
        added.filter(|added| added["content"] == token("eos_token")).map(|added| &added["id"]);
    let listed = [&generation["eos_token_id"], &config["eos_token_id"]]
        .into_iter()
        .flat_map(|ids| ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice));
    let stops = named.chain(listed).filter_map(|id| id.as_u64()?.try_into().ok()).collect();

    let tensors = Box::new(Shards::open(folder, &weight_files(folder)?)?);
    let vocabulary = Vocabulary::new(tokenizer, shape.vocabulary, stops)?;
    Ok(Opened { shape, vocabulary, template, tensors })
}

/// Whether the network in `folder` can run, judged by its `config.json` alone.
pub(crate) fn check_config(folder: &Path) -> Result<(), Fault> {
    config::shape(&required(folder, CONFIG)?).map(drop)
}

/// The files that the index lists, or without an index the usual one.
pub(crate) fn weight_files(folder: &Path) -> Result<BTreeSet<String>, Fault> {
    let Some(index) = read_json(folder, WEIGHTS_INDEX)? else {
        return Ok([WEIGHTS.to_owned()].into());
    };
    let name = |file: &Value| Some(file.as_str().filter(|file| is_plain_path(file))?.to_owned());
    let files = index["weight_map"].as_object().and_then(|map| map.values().map(name).collect());
    files.ok_or_else(|| damaged(&folder.join(WEIGHTS_INDEX), "it must list plain file names"))
}

/// The only template, or of several the one named `default`.
fn template_in(settings: &Value) -> Option<String> {
    let template = match &settings["chat_template"] {
        Value::Array(all) => &all.iter().find(|one| one["name"] == "default")?["template"],
        only => only,
    };
    template.as_str().map(str::to_owned)
}

fn required(folder: &Path, file: &str) -> Result<Value, Fault> {
    read_json(folder, file)?.ok_or_else(|| missing(file))
}

pub(super) fn missing(file: &str) -> Fault {
    format!(
        "it has no {file}. A model's folder needs {CONFIG}, {TOKENIZER}, {TOKENIZER_CONFIG} and \
         safetensors weights; for a GGUF model, name the .gguf file itself"
    )
    .into()
}

fn read_json(folder: &Path, file: &str) -> Result<Option<Value>, Fault> {
    let parse =
        |text: String| serde_json::from_str(&text).map_err(|e| damaged(&folder.join(file), e));
    read_text(folder, file)?.map(parse).transpose()
}

fn read_text(folder: &Path, file: &str) -> Result<Option<String>, Fault> {
    match std::fs::read_to_string(folder.join(file)) {
        // An editor or a Git checkout on Windows must not change the prompt.
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read {file}: {error}").into()),
    }
}
