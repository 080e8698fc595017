//! A model in one GGUF file.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use candle_core::Device;
use candle_core::quantized::gguf_file::{Content, Value};

use super::{Opened, check_dimensions, damaged, gguf_tokenizer, unsupported};
use crate::Fault;
use crate::chat::{ChatTemplate, Vocabulary};
use crate::net::{LayerTensor, RotaryPairs, Shape, Tensor, Tensors, Weights};

/// Llama 3's divisor for each rotary frequency.
const FREQUENCY_DIVISORS: &str = "rope_freqs.weight";

/// The key-value pairs of the header.
#[derive(Clone, Copy)]
pub(super) struct Header<'a>(pub(super) &'a HashMap<String, Value>);

impl<'a> Header<'a> {
    pub(super) fn text(self, key: &str) -> Option<&'a str> {
        self.0.get(key).and_then(text)
    }

    pub(super) fn flag(self, key: &str) -> Option<bool> {
        self.0.get(key)?.to_bool().ok()
    }

    pub(super) fn list<T>(
        self,
        key: &str,
        item: fn(&'a Value) -> Option<T>,
    ) -> Result<Vec<T>, Fault> {
        let items = self.0.get(key).and_then(|list| list.to_vec().ok()?.iter().map(item).collect());
        items.ok_or_else(|| lacks(key))
    }

    pub(super) fn count(self, key: &str) -> Option<usize> {
        self.0.get(key).and_then(count)
    }

    fn float(self, key: &str) -> Option<f32> {
        self.0.get(key)?.to_f32().ok()
    }
}

pub(super) fn text(value: &Value) -> Option<&str> {
    value.to_string().ok().map(String::as_str)
}

pub(super) fn count(value: &Value) -> Option<usize> {
    match *value {
        Value::I32(signed) => signed.try_into().ok(),
        Value::I64(signed) => signed.try_into().ok(),
        _ => value.to_u64().ok()?.try_into().ok(),
    }
}

fn lacks(what: &str) -> Fault {
    format!("the file lacks {what}; convert the model again with a current llama.cpp").into()
}

struct Gguf {
    path: PathBuf,
    file: BufReader<File>,
    content: Content,
}

pub(super) fn open(path: &Path) -> Result<Opened, Fault> {
    if path.extension().is_some_and(|extension| extension == "safetensors") {
        return Err("for safetensors weights, name the folder that holds them".into());
    }
    let mut file = BufReader::new(File::open(path)?);
    let content = Content::read(&mut file).map_err(|error| match error.to_string() {
        cause if cause.contains("unknown dtype") => {
            "its quantization is not supported. Use a Q8_0, Q6_K, Q5_K, Q4_K or Q4_0 file".into()
        }
        cause => damaged(path, cause),
    })?;
    let mut gguf = Gguf { path: path.to_owned(), file, content };
    gguf.check_architecture()?;
    let shape = gguf.shape()?;

    let header = Header(&gguf.content.metadata);
    let tokens = header.list("tokenizer.ggml.tokens", text)?;
    let id = |role| header.count(&format!("tokenizer.ggml.{role}_token_id"));
    let token = |role| id(role).and_then(|id| tokens.get(id).copied()).unwrap_or_default();
    let source = header.text("tokenizer.chat_template").map(str::to_owned);
    let template = ChatTemplate::new(source, token("bos"), token("eos"))?;
    let stops = ["eos", "eot", "eom"].into_iter().filter_map(|role| id(role)?.try_into().ok());
    let definition = gguf_tokenizer::definition(header)?;
    let vocabulary = Vocabulary::new(definition, shape.vocabulary, stops.collect())?;
    Ok(Opened { shape, vocabulary, template, tensors: Box::new(gguf) })
}

impl Gguf {
    fn check_architecture(&self) -> Result<(), Fault> {
        let header = Header(&self.content.metadata);
        if header.count("split.count").is_some_and(|parts| parts > 1) {
            return Err(
                "it is one part of several. Join them with `llama-gguf-split --merge`".into()
            );
        }
        let architecture = header.text("general.architecture").unwrap_or_default();
        if architecture != "llama" {
            return Err(unsupported(format_args!("its architecture is {architecture:?}")));
        }
        if header.count("llama.expert_count").is_some_and(|experts| experts > 1) {
            return Err(unsupported("it is a mixture of experts"));
        }
        if self.content.tensor_infos.keys().any(|name| name.ends_with(".bias")) {
            return Err(unsupported("its layers have biases"));
        }
        Ok(())
    }

    fn shape(&mut self) -> Result<Shape, Fault> {
        let header = Header(&self.content.metadata);
        let size = |key| header.count(key).ok_or_else(|| lacks(key));
        let (width, heads) = (size("llama.embedding_length")?, size("llama.attention.head_count")?);
        let mut shape = Shape {
            vocabulary: header.list("tokenizer.ggml.tokens", text)?.len(),
            width,
            feed_forward_width: size("llama.feed_forward_length")?,
            layers: size("llama.block_count")?,
            heads,
            key_heads: header.count("llama.attention.head_count_kv").unwrap_or(heads),
            head_size: header.count("llama.attention.key_length").unwrap_or(width / heads.max(1)),
            context_window: size("llama.context_length")?,
            norm_epsilon: header.float("llama.attention.layer_norm_rms_epsilon").unwrap_or(1e-5),
            rotary_pairs: RotaryPairs::Adjacent,
            frequencies: Vec::new(),
        }
        .complete(header.float("llama.rope.freq_base").unwrap_or(10_000.0))?;
        if header.count("llama.rope.dimension_count").is_some_and(|size| size != shape.head_size) {
            return Err(unsupported("it rotates only part of each head"));
        }

        let factor = match header.text("llama.rope.scaling.type").unwrap_or("linear") {
            "none" => 1.0,
            "linear" => {
                header.float("llama.rope.scaling.factor").filter(|&f| f > 0.0).unwrap_or(1.0)
            }
            other => {
                return Err(unsupported(format_args!("its positions are scaled by {other:?}")));
            }
        };
        let mut divisors = vec![1.0; shape.frequencies.len()];
        if self.content.tensor_infos.contains_key(FREQUENCY_DIVISORS) {
            divisors = self.read_named(FREQUENCY_DIVISORS, &[divisors.len()])?.into_floats()?;
        }
        shape.frequencies.iter_mut().zip(divisors).for_each(|(f, divisor)| *f /= factor * divisor);
        Ok(shape)
    }

    fn read_named(&mut self, name: &str, dimensions: &[usize]) -> Result<Weights, Fault> {
        let info = self.content.tensor_infos.get(name).ok_or_else(|| lacks(name))?;
        check_dimensions(name, info.shape.dims(), dimensions)?;
        let tensor = info
            .read(&mut self.file, self.content.tensor_data_offset, &Device::Cpu)
            .map_err(|error| damaged(&self.path, error))?;
        let is_floats = tensor.dtype().block_size() == 1;
        let weights = Weights::Quantized(tensor);
        if is_floats { weights.into_floats().map(Weights::Floats) } else { Ok(weights) }
    }
}

impl Tensors for Gguf {
    fn contains(&self, tensor: Tensor) -> bool {
        self.content.tensor_infos.contains_key(&name(tensor))
    }

    fn read(&mut self, tensor: Tensor, dimensions: &[usize]) -> Result<Weights, Fault> {
        self.read_named(&name(tensor), dimensions)
    }
}

fn name(tensor: Tensor) -> String {
    let (index, part) = match tensor {
        Tensor::Embedding => return "token_embd.weight".into(),
        Tensor::OutputNorm => return "output_norm.weight".into(),
        Tensor::Output => return "output.weight".into(),
        Tensor::Layer(index, part) => (index, part),
    };
    let part = match part {
        LayerTensor::AttentionNorm => "attn_norm",
        LayerTensor::Query => "attn_q",
        LayerTensor::Key => "attn_k",
        LayerTensor::Value => "attn_v",
        LayerTensor::AttentionOutput => "attn_output",
        LayerTensor::FeedForwardNorm => "ffn_norm",
        LayerTensor::Gate => "ffn_gate",
        LayerTensor::Up => "ffn_up",
        LayerTensor::Down => "ffn_down",
    };
    format!("blk.{index}.{part}.weight")
}
