//! Causal attention with rotary positions, over a history that can be cut back.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::{Reading, RotaryPairs, Shape};

/// The keys and values of one head, a row for each position.
#[derive(Default, Clone)]
struct Head {
    keys: Vec<f32>,
    values: Vec<f32>,
}

/// The tokens that have been read, and what every layer made of them: the KV cache.
///
/// The tokens decide its length. Rows past them, left by a cut or a failed pass, are overwritten.
#[derive(Default)]
pub(crate) struct History {
    tokens: Vec<u32>,
    heads: Vec<Head>,
    head_size: usize,
}

impl History {
    #[cfg(test)]
    pub(crate) fn of(tokens: &[u32]) -> Self {
        Self { tokens: tokens.to_vec(), ..Self::default() }
    }

    pub(crate) fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub(crate) fn truncate(&mut self, length: usize) {
        self.tokens.truncate(length);
    }

    /// A history of the first `length` tokens.
    pub(crate) fn copy_start(&self, length: usize) -> Self {
        let rows = ..length * self.head_size;
        let copy =
            |head: &Head| Head { keys: head.keys[rows].into(), values: head.values[rows].into() };
        let heads = self.heads.iter().map(copy).collect();
        Self { tokens: self.tokens[..length].into(), heads, head_size: self.head_size }
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        for head in &mut self.heads {
            head.keys.shrink_to_fit();
            head.values.shrink_to_fit();
        }
    }

    /// Puts what `layer` made of some new tokens after the rows of those that are committed.
    fn store(&mut self, shape: &Shape, layer: usize, keys: &[f32], values: &[f32]) {
        self.head_size = shape.head_size;
        self.heads.resize_with(shape.layers * shape.key_heads, Head::default);
        let heads = &mut self.heads[layer * shape.key_heads..][..shape.key_heads];
        for (index, head) in heads.iter_mut().enumerate() {
            for (stored, new) in [(&mut head.keys, keys), (&mut head.values, values)] {
                stored.truncate(self.tokens.len() * shape.head_size);
                let rows = new.chunks_exact(shape.head_size).skip(index).step_by(shape.key_heads);
                rows.for_each(|row| stored.extend_from_slice(row));
            }
        }
    }

    pub(super) fn commit(&mut self, tokens: &[u32]) {
        self.tokens.extend(tokens);
    }
}

/// The sine and cosine of each pair's angle, for each of some positions.
pub(super) struct Rotation {
    pairs: RotaryPairs,
    positions: Vec<Vec<(f32, f32)>>,
}

impl Rotation {
    pub(super) fn new(shape: &Shape, positions: impl Iterator<Item = usize>) -> Self {
        let angles =
            |at| shape.frequencies.iter().map(|step| (at as f32 * step).sin_cos()).collect();
        Self { pairs: shape.rotary_pairs, positions: positions.map(angles).collect() }
    }

    /// Rotates every head of `rows`, which has a row for each position.
    pub(super) fn apply(&self, rows: &mut [f32]) {
        let width = rows.len() / self.positions.len();
        for (row, angles) in rows.chunks_exact_mut(width).zip(&self.positions) {
            for head in row.chunks_exact_mut(2 * angles.len()) {
                for (i, (sin, cos)) in angles.iter().enumerate() {
                    let (a, b) = match self.pairs {
                        RotaryPairs::Adjacent => (2 * i, 2 * i + 1),
                        RotaryPairs::Halves => (i, i + angles.len()),
                    };
                    (head[a], head[b]) =
                        (head[a] * cos - head[b] * sin, head[a] * sin + head[b] * cos);
                }
            }
        }
    }
}

/// Stores each reading's `keys` and `values`, and lets each query see its history up to itself.
pub(super) fn attend(
    shape: &Shape,
    layer: usize,
    readings: &mut [Reading<'_>],
    queries: &[f32],
    keys: &[f32],
    values: &[f32],
) -> Vec<f32> {
    let size = shape.head_size;
    let mut start = 0;
    for reading in &mut *readings {
        let own = start..start + reading.tokens.len() * shape.key_heads * size;
        start = own.end;
        reading.history.store(shape, layer, &keys[own.clone()], &values[own]);
    }
    let places: Vec<_> = readings
        .iter()
        .flat_map(|reading| reading.positions().map(|at| (&reading.history.heads, at)))
        .collect();

    let arch = Arch::new();
    let mut outputs = vec![0.0; queries.len()];
    let heads = outputs.par_chunks_mut(size).zip(queries.par_chunks(size)).enumerate();
    heads.for_each(|(index, (output, query))| {
        let ((past, position), head) = (places[index / shape.heads], index % shape.heads);
        let past = &past[layer * shape.key_heads + head / (shape.heads / shape.key_heads)];
        let seen = ..(position + 1) * size;
        arch.dispatch(Lookup { query, keys: &past.keys[seen], values: &past.values[seen], output });
    });
    outputs
}

/// One query of one head.
struct Lookup<'a> {
    query: &'a [f32],
    keys: &'a [f32],
    values: &'a [f32],
    output: &'a mut [f32],
}

impl WithSimd for Lookup<'_> {
    type Output = ();

    // Inlined, with plain loops, so that it is compiled for the CPU features of its caller.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let size = self.query.len();
        let scale = (size as f32).sqrt().recip();
        let mut scores = Vec::with_capacity(self.keys.len() / size);
        let mut best = f32::NEG_INFINITY;
        for key in self.keys.chunks_exact(size) {
            let score = dot(simd, self.query, key) * scale;
            best = best.max(score);
            scores.push(score);
        }
        let mut total = 0.0;
        for score in &mut scores {
            *score = (*score - best).exp();
            total += *score;
        }
        for (score, value) in scores.iter().zip(self.values.chunks_exact(size)) {
            add_scaled(simd, self.output, score / total, value);
        }
    }
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (S::as_simd_f32s(a), S::as_simd_f32s(b));
    let mut sum = simd.splat_f32s(0.0);
    for (&a, &b) in a.iter().zip(b) {
        sum = simd.mul_add_e_f32s(a, b, sum);
    }
    simd.reduce_sum_f32s(sum) + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sum: &mut [f32], scale: f32, row: &[f32]) {
    let ((sum, sum_rest), (row, row_rest)) = (S::as_mut_simd_f32s(sum), S::as_simd_f32s(row));
    for (sum, &x) in sum.iter_mut().zip(row) {
        *sum = simd.mul_add_e_f32s(x, simd.splat_f32s(scale), *sum);
    }
    sum_rest.iter_mut().zip(row_rest).for_each(|(sum, x)| *sum += x * scale);
}
