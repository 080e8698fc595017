//! Models on disk, whole and broken, and the limits of a call.

use std::sync::{Arc, Mutex};

use candle_core::quantized::gguf_file;
use folkmoot_core::{Env, Finish, Message, ModelErrorKind, Price, Provider, Request};
use folkmoot_local::{DEFAULT_MODEL, LocalProvider, Progress};
use futures::FutureExt;

use crate::toy::{self, Files, WEIGHTS, WINDOW};
use crate::{assert_says, generate, greet, model_at};

#[test]
fn naming_a_model_needs_neither_network_nor_cache() {
    let provider = LocalProvider::new(&Env::empty().with("HF_TOKEN", "hf_example"));
    for name in ["default", DEFAULT_MODEL] {
        let info = provider.model(name).unwrap().info().clone();
        assert_eq!(info.id, format!("local/{name}"));
        assert_eq!((info.price, info.max_output_tokens), (Some(Price::FREE), Some(256)));
    }
    assert_eq!(provider.secrets()[0].expose(), "hf_example");
    assert!(!format!("{provider:?}").contains("hf_example"));
}

#[tokio::test]
async fn a_model_loads_once_for_all_its_names_and_callers() {
    let folder = toy::folder(&toy::files(1));
    let events = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&events);
    let provider = LocalProvider::new(&Env::empty())
        .base_dir(folder.path())
        .on_progress(move |event| log.lock().unwrap().push(event));
    let models =
        [".", "./", folder.path().to_str().unwrap()].map(|name| provider.model(name).unwrap());
    assert_eq!(*events.lock().unwrap(), []);

    futures::future::try_join_all(models.iter().map(|model| greet(&**model))).await.unwrap();
    greet(&*models[0]).await.unwrap();
    assert!(matches!(events.lock().unwrap()[..], [Progress::Loading { .. }, Progress::Ready]));
}

#[tokio::test]
async fn eight_calls_are_admitted_at_a_time_across_models() {
    let provider = LocalProvider::new(&Env::empty());
    let [one, other] = ["a/b", "c/d"].map(|name| provider.model(name).unwrap());
    let mut permits = futures::future::try_join_all([(); 8].map(|()| one.admit(1))).await.unwrap();
    assert!(other.admit(1).now_or_never().is_none());
    permits.pop();
    assert!(other.admit(1).now_or_never().is_some());
}

#[tokio::test]
async fn shards_and_files_saved_on_windows_give_the_same_reply() {
    let mut windows = toy::files(1);
    toy::edit(&mut windows, "config.json", "\n", "\r\n");
    toy::edit(&mut windows, "config.json", "{", "\u{feff}{");
    let plain = greet(&*model_at(toy::folder(&toy::files(1)).path())).await.unwrap();
    assert_eq!(plain.message.text().len(), 8);
    for files in [toy::files(3), windows] {
        assert_eq!(greet(&*model_at(toy::folder(&files).path())).await.unwrap(), plain);
    }
}

#[tokio::test]
async fn the_window_truncates_a_reply_and_refuses_a_prompt() {
    let folder = toy::folder(&toy::files(1));
    let model = model_at(folder.path());
    // The template adds two tokens.
    let prompt = |tokens: u64| [Message::user("a".repeat(tokens as usize - 2))];

    let reply = generate(&*model, Request::new(&prompt(WINDOW - 3))).await.unwrap();
    assert_eq!((reply.finish, reply.usage.unwrap().total_tokens()), (Finish::Truncated, WINDOW));

    let measure = model.measure(&Request::new(&prompt(WINDOW))).await.unwrap().unwrap();
    assert_eq!((measure.input_tokens, measure.context_window), (WINDOW, Some(WINDOW)));
    for tokens in [WINDOW, 30_000_000] {
        let error = generate(&*model, Request::new(&prompt(tokens))).await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::ContextOverflow);
        assert_says(&error, &["64 tokens", "Shorten"]);
    }
}

#[tokio::test]
async fn a_broken_folder_is_explained_and_works_once_mended() {
    type Damage = fn(&mut Files);
    let cases: [(Damage, &[&str]); 7] = [
        (|files| drop(files.remove("tokenizer.json")), &["no tokenizer.json"]),
        (|files| drop(files.remove(WEIGHTS)), &["no model.safetensors"]),
        (|files| files.get_mut(WEIGHTS).unwrap().truncate(9000), &["shorter", "Delete"]),
        (|files| drop(files.insert(WEIGHTS.into(), b"version https".into())), &["git lfs pull"]),
        (|files| toy::edit(files, "config.json", "llama", "gemma"), &["gemma", "Llama-family"]),
        (|files| toy::edit(files, "config.json", ": 32", ": 64"), &["dimensions [32]"]),
        (|files| toy::edit(files, "tokenizer_config.json", "chat_template", "x"), &["Instruct"]),
    ];
    for (damage, phrases) in cases {
        let mut files = toy::files(1);
        damage(&mut files);
        let folder = toy::folder(&files);
        let model = model_at(folder.path());
        let error = greet(&*model).await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Setup);
        assert_says(&error, phrases);

        for (name, content) in toy::files(1) {
            std::fs::write(folder.path().join(name), content).unwrap();
        }
        greet(&*model).await.unwrap();
    }
}

#[tokio::test]
async fn a_file_that_is_no_llama_gguf_is_explained() {
    let mut other = std::io::Cursor::new(Vec::new());
    let architecture = gguf_file::Value::String("qwen3".into());
    gguf_file::write(&mut other, &[("general.architecture", &architecture)], &[]).unwrap();
    let folder = toy::folder(&Files::from([
        ("other.gguf".into(), other.into_inner()),
        ("page.gguf".into(), b"<html>".into()),
        (WEIGHTS.into(), Vec::new()),
    ]));
    for (file, phrase) in [("other.gguf", "qwen3"), ("page.gguf", "damaged"), (WEIGHTS, "folder")] {
        assert_says(&greet(&*model_at(&folder.path().join(file))).await.unwrap_err(), &[phrase]);
    }
}
