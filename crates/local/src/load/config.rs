//! A checkpoint's `config.json`.

use std::f32::consts::TAU;

use serde::Deserialize;
use serde_json::Value;

use super::unsupported;
use crate::Fault;
use crate::net::{RotaryPairs, Shape};

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: Option<usize>,
    sliding_window: Option<usize>,
    rms_norm_eps: Option<f32>,
    rope_theta: Option<f32>,
    rope_scaling: Option<Rope>,
    /// Where newer files keep the two above.
    rope_parameters: Option<Rope>,
}

#[derive(Default, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    factor: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    original_max_position_embeddings: Option<f32>,
}

/// The network that `config` describes, if it is one that can run.
pub(super) fn shape(config: &Value) -> Result<Shape, Fault> {
    let kind = &config["model_type"];
    if kind != "llama" && kind != "mistral" {
        return Err(unsupported(format_args!("its model_type is {kind}")));
    }
    let is_set = |key: &&str| !matches!(config[key], Value::Null | Value::Bool(false));
    if let Some(key) =
        ["attention_bias", "mlp_bias", "quantization_config"].into_iter().find(is_set)
    {
        return Err(unsupported(format_args!("its config.json sets {key}")));
    }
    if let Some(other) = config["hidden_act"].as_str().filter(|&name| name != "silu") {
        return Err(unsupported(format_args!("its activation is {other:?}")));
    }

    let config = Config::deserialize(config).map_err(|error| format!("in config.json: {error}"))?;
    let heads = config.num_attention_heads;
    let rope = config.rope_parameters.or(config.rope_scaling).unwrap_or_default();
    // Within its window, sliding attention is plain attention.
    let window = config.sliding_window.unwrap_or(usize::MAX);
    let mut shape = Shape {
        vocabulary: config.vocab_size,
        width: config.hidden_size,
        feed_forward_width: config.intermediate_size,
        layers: config.num_hidden_layers,
        heads,
        key_heads: config.num_key_value_heads.unwrap_or(heads),
        head_size: config.head_dim.unwrap_or(config.hidden_size / heads.max(1)),
        context_window: config.max_position_embeddings.unwrap_or(2048).min(window),
        norm_epsilon: config.rms_norm_eps.unwrap_or(1e-6),
        rotary_pairs: RotaryPairs::Halves,
        frequencies: Vec::new(),
    }
    .complete(rope.rope_theta.or(config.rope_theta).unwrap_or(10_000.0))?;
    for frequency in &mut shape.frequencies {
        *frequency = rope.scale(*frequency)?;
    }
    Ok(shape)
}

impl Rope {
    fn scale(&self, frequency: f32) -> Result<f32, Fault> {
        let slowed = frequency / self.factor.unwrap_or(1.0);
        match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            // Dynamic scaling starts only past the context window.
            None | Some("default" | "dynamic") => Ok(frequency),
            Some("linear") => Ok(slowed),
            // Pairs that turn often within the original window are kept, slow ones are slowed
            // further, and those between are blended.
            Some("llama3") => {
                let turns =
                    self.original_max_position_embeddings.unwrap_or(8192.0) * frequency / TAU;
                let low = self.low_freq_factor.unwrap_or(1.0);
                let high = self.high_freq_factor.unwrap_or(4.0);
                let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                Ok(kept * frequency + (1.0 - kept) * slowed)
            }
            Some(other) => Err(unsupported(format_args!("its positions are scaled by {other:?}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with(key: &str, value: Value) -> Result<Shape, String> {
        let mut config = json!({
            "model_type": "llama", "vocab_size": 10, "hidden_size": 128, "intermediate_size": 64,
            "num_hidden_layers": 1, "num_attention_heads": 2, "rope_theta": 500_000,
            "max_position_embeddings": 131_072,
        });
        config[key] = value;
        shape(&config).map_err(|fault| fault.to_string())
    }

    #[test]
    fn what_would_run_wrongly_is_refused_by_name() {
        for (key, value, named) in [
            ("model_type", json!("qwen2"), "qwen2"),
            ("attention_bias", json!(true), "attention_bias"),
            ("quantization_config", json!({"bits": 4}), "quantization_config"),
            ("hidden_act", json!("gelu"), "gelu"),
            ("rope_scaling", json!({"type": "yarn"}), "yarn"),
            ("num_attention_heads", json!(0), "heads: 0"),
            ("num_key_value_heads", json!(3), "key_heads: 3"),
        ] {
            let message = with(key, value).unwrap_err();
            assert!(message.contains(named), "{message}");
        }
    }

    #[test]
    fn the_window_is_capped_and_no_wider_than_a_sliding_one() {
        assert_eq!(with("sliding_window", Value::Null).unwrap().context_window, 32_768);
        assert_eq!(with("sliding_window", json!(4096)).unwrap().context_window, 4096);
    }

    #[test]
    fn llama_3_scaling_slows_the_long_waves_only() {
        let plain = with("rope_scaling", Value::Null).unwrap().frequencies;
        let scaled = with("rope_scaling", json!({"rope_type": "llama3", "factor": 32})).unwrap();
        let ratios: Vec<_> = plain.iter().zip(scaled.frequencies).map(|(a, b)| a / b).collect();
        assert_eq!(ratios[..15], [1.0; 15]);
        assert!(ratios[15..18].iter().all(|&ratio| 1.0 < ratio && ratio < 32.0), "{ratios:?}");
        assert_eq!(ratios[18..], [32.0; 14]);
    }
}
