//! Inputs and comparisons for the kernels' tests.

use super::Cpu;
use crate::backend::{Array, Backend};
use crate::base::{DType, Device, Layout};

pub fn array_of(values: &[f64], shape: &[usize], dtype: DType) -> Array {
    let array = Array::empty(shape, DType::F64, Device::Cpu).unwrap();
    Cpu.upload(bytemuck::cast_slice(values), &array).unwrap();
    array.cast(dtype).unwrap()
}

/// Numbers from -4 to 4, with the channels last in memory if the seed is odd.
pub fn random(shape: &[usize], dtype: DType, seed: u64) -> Array {
    let states =
        std::iter::successors(Some(seed), |state| Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(7)));
    let values = states.skip(2).take(shape.iter().product()).map(|state| (state >> 40) as f64 / 2097152.0 - 4.0);
    let array = array_of(&values.collect::<Vec<_>>(), shape, dtype);
    if seed.is_multiple_of(2) {
        return array;
    }
    let moved = Array::empty_with(Layout::ordered(shape, [0, 2, 3, 4, 1].into_iter()), dtype, Device::Cpu).unwrap();
    moved.assign(&array).unwrap();
    moved
}

/// An output whose every element must be overwritten.
pub fn unset(shape: &[usize], dtype: DType) -> Array {
    array_of(&vec![f64::NAN; shape.iter().product()], shape, dtype)
}

pub fn values(array: &Array) -> Vec<f64> {
    let mut values = vec![0.0; array.numel()];
    Cpu.download(&array.copy_as(DType::F64).unwrap(), bytemuck::cast_slice_mut(&mut values)).unwrap();
    values
}

/// Holds each error under a fraction of the largest value.
pub fn assert_close(found: &Array, expected: &[f64], what: &str) {
    let fraction = match found.dtype {
        DType::F32 => 1e-5,
        DType::BF16 => 4e-3,
        _ => 1e-13,
    };
    let limit = fraction * expected.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
    for (at, (found, &expected)) in values(found).into_iter().zip(expected).enumerate() {
        let agrees = (found - expected).abs() <= limit || found == expected || (found.is_nan() && expected.is_nan());
        assert!(agrees, "{what}: element {at} is {found}, not {expected}");
    }
}
