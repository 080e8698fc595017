//! The sizes and constants of a network.

use crate::Fault;

/// A longer prompt takes a CPU hours, and its history takes more memory than the weights.
const MAX_CONTEXT_WINDOW: usize = 32_768;

/// Far above any real model, and low enough that no product of sizes overflows.
const MAX_SIZE: usize = 1 << 20;

/// Which two elements of a head a position rotates together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RotaryPairs {
    /// `2i` and `2i + 1`, as in GGUF files.
    Adjacent,
    /// `i` and `i + head_size / 2`, as in safetensors checkpoints.
    Halves,
}

#[derive(Debug, Clone)]
pub(crate) struct Shape {
    pub(crate) vocabulary: usize,
    pub(crate) width: usize,
    pub(crate) feed_forward_width: usize,
    pub(crate) layers: usize,
    pub(crate) heads: usize,
    pub(crate) key_heads: usize,
    pub(crate) head_size: usize,
    pub(crate) context_window: usize,
    pub(crate) norm_epsilon: f32,
    pub(crate) rotary_pairs: RotaryPairs,
    /// Radians per position, for each pair of a head.
    pub(crate) frequencies: Vec<f32>,
}

impl Shape {
    /// Checks what the forward pass relies on, and fills in the frequencies for `rotary_base`.
    pub(crate) fn complete(mut self, rotary_base: f32) -> Result<Self, Fault> {
        self.context_window = self.context_window.min(MAX_CONTEXT_WINDOW);
        let sizes = [
            self.vocabulary,
            self.width,
            self.feed_forward_width,
            self.layers,
            self.heads,
            self.key_heads,
            self.head_size,
            self.context_window,
        ];
        let fit = sizes.iter().all(|size| (1..=MAX_SIZE).contains(size))
            && self.heads.is_multiple_of(self.key_heads)
            && self.head_size.is_multiple_of(2);
        if !fit {
            return Err(format!("its sizes are not those of a Llama model: {self:?}").into());
        }
        let pairs = self.head_size / 2;
        self.frequencies =
            (0..pairs).map(|i| rotary_base.powf(-(i as f32) / pairs as f32)).collect();
        Ok(self)
    }
}
