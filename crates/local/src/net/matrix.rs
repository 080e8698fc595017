//! A quantized weight matrix, in the form that this CPU multiplies fastest.

use std::sync::Arc;

use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{Device, Module, Tensor};

#[cfg(target_arch = "x86_64")]
use super::tiles::Tiles;
use crate::Fault;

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
        Ok(Self::Candle { weights: QMatMul::QTensor(Arc::new(tensor)), columns })
    }

    /// The product with each row of `inputs`.
    pub(super) fn apply(&self, inputs: &[f32]) -> Result<Vec<f32>, Fault> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Tiles(tiles) => Ok(tiles.apply(inputs)),
            Self::Candle { weights, columns } => {
                let shape = (inputs.len() / columns, *columns);
                flatten(&weights.forward(&Tensor::from_slice(inputs, shape, &Device::Cpu)?)?)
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
        let floats = Tensor::from_slice(floats, (ROWS, COLUMNS), &Device::Cpu).unwrap();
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
        let matrix = Matrix::new(Weights::Floats(noise(1, ROWS * COLUMNS)), ROWS, COLUMNS).unwrap();
        let inputs = [noise(2, 6 * COLUMNS), vec![0.0; COLUMNS]].concat();
        let alone: Vec<_> =
            inputs.chunks(COLUMNS).flat_map(|row| matrix.apply(row).unwrap()).collect();
        assert_eq!(matrix.apply(&inputs).unwrap(), alone);
    }
}
