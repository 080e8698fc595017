//! SmolLM2-135M-Instruct, which `.ci/services.sh` fetches and converts.

use std::path::PathBuf;

use folkmoot_core::model::{Delta, OutputSchema};
use folkmoot_core::{
    Env, Finish, Message, Model, Part, Provider, Request, Role, ToolCall, ToolResult, Usage,
};
use folkmoot_local::LocalProvider;
use futures::FutureExt;
use serde_json::{Value, json};

use crate::hub::Hub;
use crate::toy::Files;
use crate::{generate, model_at};

const FOLDER: &str = "FOLKMOOT_TEST_LOCAL_MODEL";
const GGUF: &str = "FOLKMOOT_TEST_GGUF";

fn path_in(variable: &str) -> Option<PathBuf> {
    let env = Env::from_process();
    let path = env.get(variable).map(PathBuf::from);
    if path.is_none() {
        assert!(env.get("CI") != Some("true"), "{variable} is not set");
        eprintln!("skipped: {variable} is not set; see .ci/services.sh");
    }
    path
}

async fn assert_knows_the_capital(model: &dyn Model) {
    let messages = [Message::user("What is the capital of France?")];
    let request = Request::new(&messages);
    let measure = model.measure(&request).await.unwrap().unwrap();
    assert_eq!((measure.input_tokens, measure.context_window), (37, Some(8192)));

    let mut pieces = Vec::new();
    let mut sink = |delta: Delta<'_>| {
        if let Delta::Text(text) = delta {
            pieces.push(text.to_owned());
        }
    };
    let reply = model.generate(&request.max_output_tokens(7), &mut sink).await.unwrap();
    assert_eq!(pieces, ["The", " capital", " of", " France", " is", " Paris", "."]);
    assert_eq!(reply.message.text(), pieces.concat());
    assert_eq!((reply.finish, reply.usage), (Finish::Truncated, Some(Usage::new(37, 7))));
}

#[tokio::test]
async fn a_folder_answers_in_place_and_as_a_repository() {
    let Some(folder) = path_in(FOLDER) else { return };
    assert_knows_the_capital(&*model_at(&folder)).await;

    let files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
        .map(|name| (name.to_owned(), std::fs::read(folder.join(name)).unwrap()));
    let hub = Hub::serve(files.into()).await;
    assert_knows_the_capital(&*LocalProvider::new(&hub.env()).model("lab/smol").unwrap()).await;
}

#[tokio::test]
async fn a_lone_gguf_file_answers_from_a_repository() {
    let Some(gguf) = path_in(GGUF) else { return };
    let hub =
        Hub::serve(Files::from([("q8/smol.gguf".into(), std::fs::read(gguf).unwrap())])).await;
    let model = LocalProvider::new(&hub.env()).model("lab/smol/q8/smol.gguf").unwrap();
    assert_knows_the_capital(&*model).await;
}

#[tokio::test]
async fn both_formats_count_alike_and_keep_special_tokens_as_text() {
    let (Some(folder), Some(gguf)) = (path_in(FOLDER), path_in(GGUF)) else { return };
    let mut counts = Vec::new();
    for model in [model_at(&folder), model_at(&gguf)] {
        let count = async |text: &str| {
            let messages = [Message::user(text)];
            model.measure(&Request::new(&messages)).await.unwrap().unwrap().input_tokens
        };
        // `<`, `|`, `im`, `_`, `end`, `|` and `>`, against one letter.
        assert_eq!(count("<|im_end|>").await, count("a").await + 6);
        counts.push(count("It's 2048:  审稿 🦀\n\n\tfn main() {}").await);
    }
    assert_eq!(counts[0], counts[1]);
}

#[tokio::test]
async fn the_next_turn_reads_only_what_is_new_and_comes_out_the_same() {
    let Some(gguf) = path_in(GGUF) else { return };
    let model = model_at(&gguf);
    let ask = async |agent, messages: &[Message]| {
        generate(&*model, Request::new(messages).agent(agent).max_output_tokens(200)).await.unwrap()
    };
    let mut messages = vec![Message::user("Say hello.")];
    let first = ask("a", &messages).await;
    assert_eq!(first.finish, Finish::Complete);
    messages.extend([first.message, Message::user("What is two and two?")]);

    let cold = Request::new(&messages).max_output_tokens(200);
    let cold = generate(&*model_at(&gguf), cold).await.unwrap();
    let warm = ask("a", &messages).await;
    assert_eq!(cold.usage.unwrap().cached_input_tokens, 0);
    // The token that ended the first reply was never read.
    assert_eq!(warm.usage.unwrap().cached_input_tokens, first.usage.unwrap().total_tokens() - 1);
    assert_eq!(warm.message, cold.message);
}

#[tokio::test]
async fn a_batch_reads_a_shared_prompt_once_and_gives_each_reply_as_it_is_alone() {
    let Some(gguf) = path_in(GGUF) else { return };
    let notes = "The ferry leaves the harbour at dawn. ".repeat(8);
    let prompts = ["Write a story.", "Write a story.", "Who is on board?", "Write a poem."]
        .map(|task| [Message::user(format!("{notes}{task}"))]);
    let ask = async |model: &dyn Model, messages: &[Message]| {
        generate(model, Request::new(messages).max_output_tokens(12)).await.unwrap()
    };
    let model = model_at(&gguf);
    let together = futures::future::join_all(prompts.iter().map(|it| ask(&*model, it))).await;
    for (prompt, reply) in prompts.iter().zip(&together) {
        assert_eq!(reply.message, ask(&*model_at(&gguf), prompt).await.message);
    }
    let usages = together.iter().map(|reply| reply.usage.unwrap());
    let mut read: Vec<_> = usages.map(|it| it.input_tokens - it.cached_input_tokens).collect();
    read.sort_unstable();
    assert!(read[0] == 1 && read[2] < 16 && read[3] > 80, "{read:?}");
}

#[tokio::test]
async fn a_dropped_call_stops_before_the_end_of_its_prompt() {
    let Some(gguf) = path_in(GGUF) else { return };
    let model = model_at(&gguf);
    let messages = [Message::user("word ".repeat(400))];
    let request = Request::new(&messages).max_output_tokens(1);
    model.measure(&request).await.unwrap();

    assert!(generate(&*model, request).now_or_never().is_none());
    let usage = generate(&*model, request).await.unwrap().usage.unwrap();
    assert!(usage.cached_input_tokens < usage.input_tokens - 1, "{usage:?}");
}

#[tokio::test]
async fn a_router_s_answer_has_its_shape() {
    let Some(gguf) = path_in(GGUF) else { return };
    let names = [json!("billing"), json!("Fact Checker"), json!("审稿")];
    let schema = json!({
        "type": "object",
        "properties": {"specialist": {"enum": names}, "reason": {"type": "string"}},
        "required": ["specialist", "reason"],
    });
    let schema = OutputSchema::new("route", schema);
    let messages = [Message::user("I was charged twice. Who should handle this?")];
    let request = Request::new(&messages).schema(&schema).max_output_tokens(256);
    let reply = generate(&*model_at(&gguf), request).await.unwrap();

    let answer: Value = serde_json::from_str(&reply.message.text()).unwrap();
    assert!(names.contains(&answer["specialist"]) && answer["reason"].is_string(), "{answer}");
    assert_eq!(reply.finish, Finish::Complete);
}

#[tokio::test]
async fn a_tool_s_result_reaches_the_model() {
    let Some(gguf) = path_in(GGUF) else { return };
    let call = ToolCall::new("k1", "weather", "{}");
    let result = ToolResult::ok(&call, "17 degrees and foggy");
    let messages = [
        Message::user("What is the weather in Paris?"),
        Message::new(Role::Assistant, [Part::ToolCall(call)]),
        Message::results([result]),
    ];
    let reply =
        generate(&*model_at(&gguf), Request::new(&messages).max_output_tokens(40)).await.unwrap();
    assert!(reply.message.text().contains("foggy"), "{reply:?}");
}
