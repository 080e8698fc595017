//! Weights in one or more safetensors files, read a tensor at a time.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use half::f16;
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::checkpoint::missing;
use super::{check_dimensions, damaged, unsupported};
use crate::Fault;
use crate::net::{LayerTensor, Tensor, Tensors, Weights};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub(super) struct Shards(Vec<Shard>);

struct Shard {
    file: File,
    metadata: Metadata,
    data_start: u64,
}

impl Shards {
    pub(super) fn open(folder: &Path, names: &BTreeSet<String>) -> Result<Self, Fault> {
        let open = |name: &String| match File::open(folder.join(name)) {
            Ok(file) => Shard::new(file).map_err(|fault| damaged(&folder.join(name), fault)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(missing(name)),
            Err(error) => Err(format!("cannot read {name}: {error}").into()),
        };
        names.iter().map(open).collect::<Result<_, _>>().map(Self)
    }
}

impl Shard {
    fn new(mut file: File) -> Result<Self, Fault> {
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        if &length == b"version " {
            return Err("it is a Git LFS pointer; `git lfs pull` fetches the weights".into());
        }
        let length = u64::from_le_bytes(length).min(MAX_HEADER_BYTES);
        let mut header = Vec::new();
        file.by_ref().take(length).read_to_end(&mut header)?;
        let metadata: Metadata = serde_json::from_slice(&header)?;
        let data_start = 8 + length;
        if file.metadata()?.len() < data_start.saturating_add(metadata.data_len() as u64) {
            return Err("it is shorter than its header says".into());
        }
        Ok(Self { file, metadata, data_start })
    }
}

impl Tensors for Shards {
    fn contains(&self, tensor: Tensor) -> bool {
        self.0.iter().any(|shard| shard.metadata.info(&name(tensor)).is_some())
    }

    fn read(&mut self, tensor: Tensor, dimensions: &[usize]) -> Result<Weights, Fault> {
        let name = name(tensor);
        let found = self.0.iter().find_map(|shard| Some((shard, shard.metadata.info(&name)?)));
        let (shard, info) = found.ok_or_else(|| format!("its weights lack {name}"))?;
        check_dimensions(&name, &info.shape, dimensions)?;

        let (start, end) = info.data_offsets;
        let mut bytes = vec![0; end - start];
        (&shard.file).seek(SeekFrom::Start(shard.data_start + start as u64))?;
        (&shard.file).read_exact(&mut bytes)?;
        let pairs = bytes.as_chunks().0.iter();
        Ok(Weights::Floats(match info.dtype {
            Dtype::BF16 => {
                pairs.map(|&[low, high]| f32::from_le_bytes([0, 0, low, high])).collect()
            }
            Dtype::F16 => pairs.map(|&pair| f16::from_le_bytes(pair).to_f32()).collect(),
            Dtype::F32 => bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect(),
            other => return Err(unsupported(format_args!("{name} is stored as {other:?}"))),
        }))
    }
}

fn name(tensor: Tensor) -> String {
    let (index, part) = match tensor {
        Tensor::Embedding => return "model.embed_tokens.weight".into(),
        Tensor::OutputNorm => return "model.norm.weight".into(),
        Tensor::Output => return "lm_head.weight".into(),
        Tensor::Layer(index, part) => (index, part),
    };
    let part = match part {
        LayerTensor::AttentionNorm => "input_layernorm",
        LayerTensor::Query => "self_attn.q_proj",
        LayerTensor::Key => "self_attn.k_proj",
        LayerTensor::Value => "self_attn.v_proj",
        LayerTensor::AttentionOutput => "self_attn.o_proj",
        LayerTensor::FeedForwardNorm => "post_attention_layernorm",
        LayerTensor::Gate => "mlp.gate_proj",
        LayerTensor::Up => "mlp.up_proj",
        LayerTensor::Down => "mlp.down_proj",
    };
    format!("model.layers.{index}.{part}.weight")
}
