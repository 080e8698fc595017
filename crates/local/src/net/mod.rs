//! The Llama network, on the CPU.
//!
//! candle supplies GGUF's number formats and their kernels. The forward pass is here because a
//! history has to be cut back and continued, for each agent, and because the 8-bit format that most
//! weights end up in has a faster kernel in [`tiles`].
//!
//! Activations are rows of `f32`, one for each token, laid end to end. No row's arithmetic depends
//! on the other rows of its pass, so a reply is the same in any batch.

mod attention;
mod matrix;
mod shape;
#[cfg(target_arch = "x86_64")]
mod tiles;

use std::ops::Range;

use rayon::prelude::*;

pub(crate) use self::attention::History;
use self::attention::Rotation;
pub(crate) use self::matrix::{Matrix, Weights};
pub(crate) use self::shape::{RotaryPairs, Shape};
use crate::Fault;

/// A tensor's place in the network. Each file format has its own name for it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Tensor {
    Embedding,
    OutputNorm,
    Output,
    Layer(usize, LayerTensor),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum LayerTensor {
    AttentionNorm,
    Query,
    Key,
    Value,
    AttentionOutput,
    FeedForwardNorm,
    Gate,
    Up,
    Down,
}

/// A file, or several, of weights.
pub(crate) trait Tensors {
    fn contains(&self, tensor: Tensor) -> bool;

    /// Fails unless the tensor has exactly these dimensions.
    fn read(&mut self, tensor: Tensor, dimensions: &[usize]) -> Result<Weights, Fault>;
}

/// Tokens, at least one, that are to be added to a history.
pub(crate) struct Reading<'a> {
    pub(crate) tokens: &'a [u32],
    pub(crate) history: &'a mut History,
}

impl Reading<'_> {
    fn positions(&self) -> Range<usize> {
        let start = self.history.tokens().len();
        start..start + self.tokens.len()
    }
}

struct Layer {
    attention_norm: Vec<f32>,
    query: Matrix,
    key: Matrix,
    value: Matrix,
    attention_output: Matrix,
    feed_forward_norm: Vec<f32>,
    gate: Matrix,
    up: Matrix,
    down: Matrix,
}

pub(crate) struct Llama {
    shape: Shape,
    embedding: Matrix,
    layers: Vec<Layer>,
    output_norm: Vec<f32>,
    /// Small models use the embedding for this too.
    output: Option<Matrix>,
}

impl Llama {
    /// Reads the weights. It gives up as soon as `keep_going` fails.
    pub(crate) fn load(
        shape: Shape,
        tensors: &mut dyn Tensors,
        keep_going: &dyn Fn() -> Result<(), Fault>,
    ) -> Result<Self, Fault> {
        use LayerTensor as L;
        let (width, inner) = (shape.width, shape.feed_forward_width);
        let (queries, keys) = (shape.heads * shape.head_size, shape.key_heads * shape.head_size);
        let has_output = tensors.contains(Tensor::Output);
        let vector = |tensors: &mut dyn Tensors, name| tensors.read(name, &[width])?.into_floats();
        let matrix = |tensors: &mut dyn Tensors, name, rows, columns| {
            keep_going()?;
            Matrix::new(tensors.read(name, &[rows, columns])?, rows, columns)
        };

        let mut layers = Vec::new();
        for index in 0..shape.layers {
            let at = |part| Tensor::Layer(index, part);
            layers.push(Layer {
                attention_norm: vector(tensors, at(L::AttentionNorm))?,
                query: matrix(tensors, at(L::Query), queries, width)?,
                key: matrix(tensors, at(L::Key), keys, width)?,
                value: matrix(tensors, at(L::Value), keys, width)?,
                attention_output: matrix(tensors, at(L::AttentionOutput), width, queries)?,
                feed_forward_norm: vector(tensors, at(L::FeedForwardNorm))?,
                gate: matrix(tensors, at(L::Gate), inner, width)?,
                up: matrix(tensors, at(L::Up), inner, width)?,
                down: matrix(tensors, at(L::Down), width, inner)?,
            });
        }
        Ok(Self {
            embedding: matrix(tensors, Tensor::Embedding, shape.vocabulary, width)?,
            output: has_output
                .then(|| matrix(tensors, Tensor::Output, shape.vocabulary, width))
                .transpose()?,
            output_norm: vector(tensors, Tensor::OutputNorm)?,
            layers,
            shape,
        })
    }

    pub(crate) fn context_window(&self) -> usize {
        self.shape.context_window
    }

    /// Roughly; the norms and a separate output matrix are left out.
    pub(crate) fn parameters(&self) -> usize {
        let shape = &self.shape;
        let attention = 2 * (shape.heads + shape.key_heads) * shape.head_size;
        shape.width * (shape.vocabulary + shape.layers * (attention + 3 * shape.feed_forward_width))
    }

    pub(crate) fn history_bytes_per_token(&self) -> usize {
        2 * self.shape.layers * self.shape.key_heads * self.shape.head_size * size_of::<f32>()
    }

    /// Does all `readings` in one pass, and returns the state of each one's last token.
    pub(crate) fn read(&self, readings: &mut [Reading<'_>]) -> Result<Vec<Vec<f32>>, Fault> {
        let shape = &self.shape;
        let rotation = Rotation::new(shape, readings.iter().flat_map(Reading::positions));
        let tokens: Vec<_> = readings.iter().flat_map(|reading| reading.tokens).copied().collect();
        let mut state = self.embedding.rows(&tokens)?;

        for (index, layer) in self.layers.iter().enumerate() {
            let input = self.normalize(&state, &layer.attention_norm);
            let (queries, (keys, values)) = rayon::join(
                || layer.query.apply(&input),
                || (layer.key.apply(&input), layer.value.apply(&input)),
            );
            let (mut queries, mut keys) = (queries?, keys?);
            rotation.apply(&mut queries);
            rotation.apply(&mut keys);
            let attended = attention::attend(shape, index, readings, &queries, &keys, &values?);
            add(&mut state, &layer.attention_output.apply(&attended)?);

            let input = self.normalize(&state, &layer.feed_forward_norm);
            let (gate, up) = rayon::join(|| layer.gate.apply(&input), || layer.up.apply(&input));
            let mut hidden = up?;
            let inner = shape.feed_forward_width;
            hidden.par_chunks_mut(inner).zip(gate?.par_chunks(inner)).for_each(swiglu);
            add(&mut state, &layer.down.apply(&hidden)?);
        }
        let mut end = 0;
        let last_states = readings.iter_mut().map(|reading| {
            reading.history.commit(reading.tokens);
            end += reading.tokens.len() * shape.width;
            state[end - shape.width..end].to_vec()
        });
        Ok(last_states.collect())
    }

    /// For each of `states`, the score of each token as the one that follows it.
    pub(crate) fn logits(&self, states: &[Vec<f32>]) -> Result<Vec<Vec<f32>>, Fault> {
        if states.is_empty() {
            return Ok(Vec::new());
        }
        let output = self.output.as_ref().unwrap_or(&self.embedding);
        let scores = output.apply(&self.normalize(&states.concat(), &self.output_norm))?;
        Ok(scores.chunks_exact(self.shape.vocabulary).map(<[f32]>::to_vec).collect())
    }

    /// RMS normalisation of each row.
    fn normalize(&self, rows: &[f32], weights: &[f32]) -> Vec<f32> {
        let mut normalized = Vec::with_capacity(rows.len());
        for row in rows.chunks_exact(weights.len()) {
            let mean_square = row.iter().map(|x| x * x).sum::<f32>() / row.len() as f32;
            let scale = (mean_square + self.shape.norm_epsilon).sqrt().recip();
            normalized.extend(row.iter().zip(weights).map(|(x, weight)| x * scale * weight));
        }
        normalized
    }
}

fn add(state: &mut [f32], change: &[f32]) {
    state.iter_mut().zip(change).for_each(|(x, change)| *x += change);
}

fn swiglu((hidden, gate): (&mut [f32], &[f32])) {
    hidden.iter_mut().zip(gate).for_each(|(x, gate)| *x *= gate / (1.0 + (-gate).exp()));
}
