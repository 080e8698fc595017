//! A checkpoint with random weights, small enough to make in every test.

use std::collections::BTreeMap;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub(crate) type Files = BTreeMap<String, Vec<u8>>;

pub(crate) const WINDOW: u64 = 64;
pub(crate) const WEIGHTS: &str = "model.safetensors";
const WIDTH: usize = 32;

/// A token for each ASCII letter, and `</s>`. With several `shards` it has an index.
pub(crate) fn files(shards: usize) -> Files {
    let letters = ('a'..='z').chain('A'..='Z').map(String::from).chain(["</s>".into()]);
    let vocab: Map<_, _> = letters.zip((0..).map(Value::from)).collect();
    let size = vocab.len();
    let config = json!({
        "model_type": "llama", "vocab_size": size, "hidden_size": WIDTH, "intermediate_size": WIDTH,
        "num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": WINDOW,
    });
    let tokenizer = json!({
        "added_tokens": [{"id": size - 1, "content": "</s>", "special": true, "normalized": false,
                          "single_word": false, "lstrip": false, "rstrip": false}],
        "model": {"type": "BPE", "vocab": vocab, "merges": []},
    });
    let template = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}A";
    let settings = json!({"eos_token": {"content": "</s>"}, "chat_template": template});
    let mut files: Files = [
        ("config.json", config),
        ("tokenizer.json", tokenizer),
        ("tokenizer_config.json", settings),
    ]
    .map(|(name, json)| (name.to_owned(), format!("{json:#}").into_bytes()))
    .into();

    let mut weight_map = Map::new();
    let tensors = tensors(size);
    for (index, shard) in tensors.chunks(tensors.len().div_ceil(shards)).enumerate() {
        let file = if shards == 1 { WEIGHTS.into() } else { format!("model-{index}.safetensors") };
        weight_map.extend(shard.iter().map(|(name, ..)| (name.clone(), json!(file))));
        let views = shard.iter().map(|(name, shape, bytes)| {
            (name, TensorView::new(Dtype::F32, shape.clone(), bytes).unwrap())
        });
        files.insert(file, safetensors::serialize(views, None).unwrap());
    }
    if shards > 1 {
        let index = json!({"weight_map": weight_map});
        files.insert("model.safetensors.index.json".into(), index.to_string().into());
    }
    files
}

fn tensors(vocabulary: usize) -> Vec<(String, Vec<usize>, Vec<u8>)> {
    let square = ["q_proj", "k_proj", "v_proj", "o_proj"].map(|name| format!("self_attn.{name}"));
    let square =
        square.into_iter().chain(["gate", "up", "down"].map(|name| format!("mlp.{name}_proj")));
    let norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"];
    let mut random = fastrand::Rng::with_seed(1);
    (square.map(|name| (format!("model.layers.0.{name}"), vec![WIDTH, WIDTH])))
        .chain(norms.map(|name| (format!("model.{name}"), vec![WIDTH])))
        .chain(["model.embed_tokens", "lm_head"].map(|name| (name.into(), vec![vocabulary, WIDTH])))
        .map(|(name, shape)| {
            let count = shape.iter().product();
            let mut floats: Vec<_> = (0..count).map(|_| random.f32() - 0.5).collect();
            if name == "lm_head" {
                // `</s>` gets no finite score, so only a limit ends a reply.
                floats[count - WIDTH..].fill(f32::INFINITY);
            }
            (name + ".weight", shape, floats.iter().flat_map(|x| x.to_le_bytes()).collect())
        })
        .collect()
}

pub(crate) fn edit(files: &mut Files, file: &str, from: &str, to: &str) {
    let text = String::from_utf8(files[file].clone()).unwrap();
    assert!(text.contains(from));
    files.insert(file.into(), text.replace(from, to).into());
}

pub(crate) fn folder(files: &Files) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    folder
}
