//! A quantized weight matrix, in the form that this CPU multiplies fastest.

use std::sync::Arc;

use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{Device, Module, Tensor};

#[cfg(target_arch = "x86_64")]
use super::tiles::Tiles;
use crate::Fault;

/// candle has another kernel for 32 rows or more, and it may round differently.
const MOST_CANDLE_ROWS: usize = 16;

/// A tensor as a file has it.
pub(crate) enum Weights {
    Floats(Vec<f32>),
    Quantized(QTensor),
}

impl Weights {
    pub(crate) fn into_floats(self) -> Result<Vec<f32>, Fault> {
        match self {
            Self::Floats(floats) => Ok(floats),
            Self::Quantized(tensor) => flatten(&tensor.dequantize(&Device::Cpu)?),
        }
    }
}

pub(crate) enum Matrix {
    #[cfg(target_arch = "x86_64")]
    Tiles(Tiles),
    Candle {
        weights: QMatMul,
        columns: usize,
        /// Inputs are padded to a multiple of this many rows.
        row_multiple: usize,
    },
}

impl Matrix {
    /// Floats are quantized to Q8_0; other formats stay as they are.
    pub(crate) fn new(weights: Weights, rows: usize, columns: usize) -> Result<Self, Fault> {
        let block = match &weights {
            Weights::Floats(_) => GgmlDType::Q8_0.block_size(),
            Weights::Quantized(tensor) => tensor.dtype().block_size(),
        };
        if !columns.is_multiple_of(block) {
            return Err(
                format!("a layer is {columns} wide, which is no multiple of {block}").into()
            );
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = pulp::x86::V3::try_new() {
            match &weights {
                Weights::Floats(floats) => {
                    return Ok(Self::Tiles(Tiles::from_floats(simd, floats, columns)));
                }
                Weights::Quantized(tensor) if tensor.dtype() == GgmlDType::Q8_0 => {
                    return Ok(Self::Tiles(Tiles::from_q8_0(simd, &tensor.data()?, columns)));
                }
                Weights::Quantized(_) => {}
            }
        }
        Self::portable(weights, rows, columns)
    }

    fn portable(weights: Weights, rows: usize, columns: usize) -> Result<Self, Fault> {
        let tensor = match weights {
            Weights::Quantized(tensor) => tensor,
            Weights::Floats(floats) => {
                let floats = Tensor::from_vec(floats, (rows, columns), &Device::Cpu)?;
                QTensor::quantize(&floats, GgmlDType::Q8_0)?
            }
        };
        // Otherwise candle would give the rows that are left over to a kernel of their own.
        let row_multiple = match tensor.dtype() {
            _ if cfg!(target_arch = "aarch64") => 4,
            GgmlDType::Q6K => 2,
            _ => 1,
        };
        Ok(Self::Candle { weights: QMatMul::QTensor(Arc::new(tensor)), columns, row_multiple })
    }

    /// The product with each row of `inputs`, which does not depend on the other rows.
    pub(super) fn apply(&self, inputs: &[f32]) -> Result<Vec<f32>, Fault> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Tiles(tiles) => Ok(tiles.apply(inputs)),
            Self::Candle { weights, columns, row_multiple } => {
                let mut outputs = Vec::new();
                for inputs in inputs.chunks(MOST_CANDLE_ROWS * columns) {
                    let rows = inputs.len() / columns;
                    let padded = Tensor::from_slice(inputs, (rows, *columns), &Device::Cpu)?
                        .pad_with_zeros(0, 0, rows.next_multiple_of(*row_multiple) - rows)?;
                    outputs.extend(flatten(&weights.forward(&padded)?.narrow(0, 0, rows)?)?);
                }
                Ok(outputs)
            }
        }
    }

    /// The rows at `indices`, which are in range.
    pub(super) fn rows(&self, indices: &[u32]) -> Result<Vec<f32>, Fault> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Tiles(tiles) => {
                Ok(indices.iter().flat_map(|&at| tiles.row(at as usize)).collect())
            }
            Self::Candle { weights, .. } => {
                flatten(&weights.embedding(&Tensor::new(indices, &Device::Cpu)?)?)
            }
        }
    }
}

fn flatten(tensor: &Tensor) -> Result<Vec<f32>, Fault> {
    Ok(tensor.flatten_all()?.to_vec1()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: usize = 21;
    const COLUMNS: usize = 256;

    fn noise(seed: u64, count: usize) -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
    }

    fn quantized(floats: &[f32], format: GgmlDType) -> Weights {
        let floats = Tensor::from_slice(floats, ((), COLUMNS), &Device::Cpu).unwrap();
        Weights::Quantized(QTensor::quantize(&floats, format).unwrap())
    }

    fn assert_near(found: &[f32], exact: &[f32], tolerance: f32) {
        let norm =
            |squares: &mut dyn Iterator<Item = f32>| squares.map(|x| x * x).sum::<f32>().sqrt();
        let error = norm(&mut found.iter().zip(exact).map(|(a, b)| a - b));
        assert_eq!(found.len(), exact.len());
        assert!(error < tolerance * norm(&mut exact.iter().copied()), "off by {error}");
    }

    #[test]
    fn every_form_agrees_with_plain_arithmetic() {
        let floats = noise(1, ROWS * COLUMNS);
        let forms = [
            (Matrix::new(Weights::Floats(floats.clone()), ROWS, COLUMNS), 0.01),
            (Matrix::portable(Weights::Floats(floats.clone()), ROWS, COLUMNS), 0.01),
            (Matrix::new(quantized(&floats, GgmlDType::Q8_0), ROWS, COLUMNS), 0.01),
            (Matrix::new(quantized(&floats, GgmlDType::Q4K), ROWS, COLUMNS), 0.1),
        ];
        for (matrix, tolerance) in forms {
            let matrix = matrix.unwrap();
            assert_near(&matrix.rows(&[20]).unwrap(), &floats[20 * COLUMNS..], tolerance);
            for tokens in [1, 4, 7] {
                let inputs = noise(2, tokens * COLUMNS);
                let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
                let exact: Vec<_> = inputs
                    .chunks(COLUMNS)
                    .flat_map(|input| floats.chunks(COLUMNS).map(move |row| dot(row, input)))
                    .collect();
                assert_near(&matrix.apply(&inputs).unwrap(), &exact, tolerance);
            }
        }
    }

    #[test]
    fn a_product_does_not_depend_on_its_batch() {
        use GgmlDType::{Q2K, Q3K, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0};
        // candle repacks only matrices whose rows fill its tiles.
        let floats = noise(1, 32 * COLUMNS);
        let inputs = [noise(2, 34 * COLUMNS), vec![0.0; COLUMNS]].concat();
        for format in [Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2K, Q3K, Q4K, Q5K, Q6K] {
            for new in [Matrix::new, Matrix::portable] {
                let matrix = new(quantized(&floats, format), 32, COLUMNS).unwrap();
                let together = matrix.apply(&inputs).unwrap();
                for rows in [1, 2, 3, 5] {
                    let batches = inputs.chunks(rows * COLUMNS);
                    let apart: Vec<_> = batches.flat_map(|it| matrix.apply(it).unwrap()).collect();
                    assert!(apart == together, "{format:?}, {rows} rows");
                }
            }
        }
    }
}
