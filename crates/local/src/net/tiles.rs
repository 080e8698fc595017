//! 8-bit matrix products with AVX2 and VNNI, which are detected at run time.
//!
//! The numbers are those of GGUF's Q8_0: blocks of 32 signed bytes with one scale. Eight rows are
//! interleaved so that one vector holds eight sums, and no sum is ever taken across a vector.

use std::arch::x86_64::{__m256i, _MM_HINT_T0, _mm256_dpbusd_avx_epi32, _mm256_dpbusd_epi32};

use bytemuck::cast;
use half::f16;
use pulp::NullaryFnOnce;
use pulp::x86::V3;
use rayon::prelude::*;

const BLOCK: usize = 32;
const ROWS: usize = 8;
/// Neighbouring columns that one instruction multiplies and adds up.
const RUN: usize = 4;
/// Tokens that share each load of the weights. More would not fit in the registers.
const TOKENS: usize = 4;
/// Tiles times tokens below which a task is not worth handing to another thread.
const TASK: usize = 512;
/// Tiles that are asked for before their turn, so that the arithmetic need not wait for memory.
const FETCH_AHEAD: usize = 12;
const CACHE_LINE: usize = 64;

#[derive(Clone, Copy)]
struct Block {
    scale: f32,
    bytes: [i8; BLOCK],
}

impl Block {
    fn quantize(floats: &[f32; BLOCK]) -> Self {
        // Adding 1.5 * 2^23 leaves the rounded value in the low bits. Like comparing magnitudes by
        // their bits, it vectorises where the obvious code does not.
        const ROUND: f32 = 12_582_912.0;
        let largest = f32::from_bits(floats.iter().fold(0, |most, x| x.abs().to_bits().max(most)));
        let inverse = if largest > 1e-30 { 127.0 / largest } else { 0.0 };
        let mut bytes = [0; BLOCK];
        for (byte, x) in bytes.iter_mut().zip(floats) {
            *byte = (x * inverse + ROUND).to_bits() as i8;
        }
        Self { scale: largest / 127.0, bytes }
    }
}

/// One block of each of eight rows.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
struct Tile {
    scales: [f32; ROWS],
    runs: [[[i8; RUN]; ROWS]; BLOCK / RUN],
}

pub(crate) struct Tiles {
    simd: V3,
    /// Band after band of eight rows; the last is padded with zeros.
    tiles: Vec<Tile>,
    rows: usize,
    blocks_per_row: usize,
}

impl Tiles {
    pub(super) fn from_floats(simd: V3, floats: &[f32], columns: usize) -> Self {
        Self::pack(simd, floats.as_chunks().0, columns, Block::quantize)
    }

    pub(super) fn from_q8_0(simd: V3, data: &[u8], columns: usize) -> Self {
        Self::pack(
            simd,
            data.as_chunks::<{ 2 + BLOCK }>().0,
            columns,
            |&[low, high, bytes @ ..]| Block {
                scale: f16::from_le_bytes([low, high]).to_f32(),
                bytes: cast(bytes),
            },
        )
    }

    fn pack<B: Sync>(
        simd: V3,
        blocks: &[B],
        columns: usize,
        decode: impl Fn(&B) -> Block + Sync,
    ) -> Self {
        let blocks_per_row = columns / BLOCK;
        let rows = blocks.len() / blocks_per_row;
        let mut tiles = vec![Tile::default(); rows.div_ceil(ROWS) * blocks_per_row];
        let bands =
            tiles.par_chunks_mut(blocks_per_row).zip(blocks.par_chunks(ROWS * blocks_per_row));
        bands.for_each(|(band, blocks)| {
            for (row, blocks) in blocks.chunks(blocks_per_row).enumerate() {
                for (tile, block) in band.iter_mut().zip(blocks.iter().map(&decode)) {
                    tile.scales[row] = block.scale;
                    for (run, bytes) in tile.runs.iter_mut().zip(block.bytes.as_chunks().0) {
                        run[row] = *bytes;
                    }
                }
            }
        });
        Self { simd, tiles, rows, blocks_per_row }
    }

    pub(super) fn row(&self, index: usize) -> impl Iterator<Item = f32> {
        let band = &self.tiles[index / ROWS * self.blocks_per_row..][..self.blocks_per_row];
        let row = index % ROWS;
        band.iter().flat_map(move |tile| {
            let bytes = tile.runs.iter().flat_map(move |run| run[row]);
            bytes.map(move |byte| f32::from(byte) * tile.scales[row])
        })
    }

    pub(super) fn apply(&self, inputs: &[f32]) -> Vec<f32> {
        let (simd, width) = (self.simd, self.blocks_per_row);
        let blocks: Vec<_> = inputs.as_chunks().0.iter().map(Block::quantize).collect();
        let tokens = blocks.len() / width;
        let mut sums = vec![[0.0; ROWS]; self.rows.div_ceil(ROWS) * tokens];
        let bands = sums.par_chunks_mut(tokens).zip(self.tiles.par_chunks(width));
        bands.with_min_len(TASK.div_ceil(width * tokens)).for_each(|(sums, band)| {
            BandProduct { simd, band, inputs: &blocks, sums }.run();
        });

        let mut outputs = Vec::with_capacity(tokens * self.rows + ROWS);
        for token in 0..tokens {
            sums.iter()
                .skip(token)
                .step_by(tokens)
                .for_each(|band| outputs.extend_from_slice(band));
            outputs.truncate((token + 1) * self.rows);
        }
        outputs
    }
}

/// One band times every token.
///
/// It is no closure because it must be inlined into the function that has AVX2 turned on, which a
/// closure's call is not certain to be. Otherwise every instruction becomes a function call.
struct BandProduct<'a> {
    simd: V3,
    band: &'a [Tile],
    inputs: &'a [Block],
    sums: &'a mut [[f32; ROWS]],
}

/// Adds to each total the four products of its unsigned and signed bytes. Every way is exact.
trait Dot: Fn(__m256i, __m256i, __m256i) -> __m256i + Copy {}

impl<F: Fn(__m256i, __m256i, __m256i) -> __m256i + Copy> Dot for F {}

impl NullaryFnOnce for BandProduct<'_> {
    type Output = ();

    #[inline(always)]
    fn call(self) {
        let V3 { avx, avx2, .. } = self.simd;
        self.with(
            #[inline(always)]
            |totals, unsigned, signed| {
                let pairs = avx2._mm256_maddubs_epi16(unsigned, signed);
                let fours = avx2._mm256_madd_epi16(pairs, avx._mm256_set1_epi16(1));
                avx2._mm256_add_epi32(totals, fours)
            },
        );
    }
}

impl BandProduct<'_> {
    #[expect(unsafe_code, reason = "pulp has no safe interface to VNNI")]
    fn run(self) {
        if is_x86_feature_detected!("avxvnni") {
            // SAFETY: `simd` proves AVX2 and FMA, and the rest has just been detected.
            unsafe { self.with_avx_vnni() }
        } else if is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512vl") {
            // SAFETY: as above.
            unsafe { self.with_avx512_vnni() }
        } else {
            self.simd.vectorize(self);
        }
    }

    #[target_feature(enable = "avx2,fma,avxvnni")]
    fn with_avx_vnni(self) {
        self.with(|totals, unsigned, signed| _mm256_dpbusd_avx_epi32(totals, unsigned, signed));
    }

    #[target_feature(enable = "avx2,fma,avx512vl,avx512vnni")]
    fn with_avx512_vnni(self) {
        self.with(|totals, unsigned, signed| _mm256_dpbusd_epi32(totals, unsigned, signed));
    }

    #[inline(always)]
    fn with(self, dot: impl Dot) {
        let Self { simd, band, inputs, sums } = self;
        let (groups, rest) = sums.as_chunks_mut::<TOKENS>();
        let (grouped, left_over) = inputs.split_at(groups.len() * TOKENS * band.len());
        for (sums, inputs) in groups.iter_mut().zip(grouped.chunks_exact(TOKENS * band.len())) {
            *sums = multiply(simd, dot, band, inputs);
        }
        match rest.len() {
            1 => rest.copy_from_slice(&multiply::<1>(simd, dot, band, left_over)),
            2 => rest.copy_from_slice(&multiply::<2>(simd, dot, band, left_over)),
            3 => rest.copy_from_slice(&multiply::<3>(simd, dot, band, left_over)),
            _ => {}
        }
    }
}

/// Eight rows times `N` tokens. The order of the additions does not depend on `N`.
#[inline(always)]
fn multiply<const N: usize>(
    simd: V3,
    dot: impl Dot,
    band: &[Tile],
    inputs: &[Block],
) -> [[f32; ROWS]; N] {
    let V3 { sse, avx, avx2, fma, .. } = simd;
    let mut sums = [avx._mm256_setzero_ps(); N];
    for (column, tile) in band.iter().enumerate() {
        let blocks: [&Block; N] = std::array::from_fn(|token| &inputs[token * band.len() + column]);
        let ahead = std::ptr::from_ref(tile).wrapping_add(FETCH_AHEAD).cast::<i8>();
        for offset in (0..size_of::<Tile>()).step_by(CACHE_LINE) {
            sse._mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(offset));
        }
        let mut totals = [avx._mm256_setzero_si256(); N];
        for (run, &weights) in tile.runs.iter().enumerate() {
            // The multiplication wants one side unsigned, so the weights' signs move to the inputs.
            let weights: __m256i = cast(weights);
            let magnitudes = avx2._mm256_abs_epi8(weights);
            for (total, block) in totals.iter_mut().zip(blocks) {
                let input = avx._mm256_set1_epi32(cast(block.bytes.as_chunks::<RUN>().0[run]));
                *total = dot(*total, magnitudes, avx2._mm256_sign_epi8(input, weights));
            }
        }
        for ((sum, total), block) in sums.iter_mut().zip(totals).zip(blocks) {
            let scales = avx._mm256_mul_ps(cast(tile.scales), avx._mm256_set1_ps(block.scale));
            *sum = fma._mm256_fmadd_ps(avx._mm256_cvtepi32_ps(total), scales, *sum);
        }
    }
    sums.map(cast)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_instructions_give_exactly_what_avx2_gives() {
        let Some(simd) = V3::try_new() else { return };
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise =
            |count: usize| -> Vec<f32> { (0..count).map(|_| random.f32() - 0.5).collect() };
        let band = &Tiles::from_floats(simd, &noise(ROWS * 3 * BLOCK), 3 * BLOCK).tiles;
        for tokens in 1..=2 * TOKENS {
            let floats = noise(tokens * 3 * BLOCK);
            let inputs: &Vec<_> = &floats.as_chunks().0.iter().map(Block::quantize).collect();
            let (mut fastest, mut plain) = (vec![[0.0; ROWS]; tokens], vec![[1.0; ROWS]; tokens]);
            BandProduct { simd, band, inputs, sums: &mut fastest }.run();
            simd.vectorize(BandProduct { simd, band, inputs, sums: &mut plain });
            assert_eq!(fastest, plain);
        }
    }
}
