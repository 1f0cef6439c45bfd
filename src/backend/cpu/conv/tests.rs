//! Convolution and pooling against their definitions.

use super::super::slide::{Slide, cell_at, index_of, volume};
use super::super::testing::{array_of, assert_close, random, unset, values};
use super::super::{Cpu, set_num_threads};
use crate::backend::{Array, Backend, Window};
use crate::base::{DType, Device, Layout};

/// The batch, channels, filters and groups, then the image, and the window's size, stride, padding and dilation.
type Case = ([usize; 4], &'static [usize], [&'static [usize]; 4]);

const CONVOLUTIONS: &[Case] = &[
    ([1, 1, 1, 1], &[1], [&[1], &[1], &[0], &[1]]),
    ([2, 3, 5, 1], &[1500], [&[7], &[1], &[3], &[2]]),
    ([3, 4, 6, 2], &[77], [&[4], &[3], &[5], &[1]]),
    ([2, 1, 2, 1], &[700], [&[500], &[2], &[0], &[1]]),
    ([3, 1, 32, 1], &[28, 28], [&[3, 3], &[1, 1], &[0, 0], &[1, 1]]),
    ([2, 3, 17, 1], &[41, 67], [&[7, 7], &[2, 2], &[3, 3], &[1, 1]]),
    ([5, 6, 9, 3], &[9, 11], [&[2, 3], &[2, 1], &[1, 4], &[3, 2]]),
    ([1, 50, 100, 1], &[6, 5], [&[3, 3], &[1, 1], &[2, 2], &[2, 2]]),
    ([9, 20, 400, 1], &[4, 4], [&[1, 1], &[1, 1], &[0, 0], &[1, 1]]),
    ([4, 400, 10, 1], &[15, 14], [&[1, 1], &[1, 1], &[0, 0], &[1, 1]]),
    ([3, 18, 33, 1], &[8, 7], [&[1, 1], &[2, 2], &[0, 0], &[1, 1]]),
    ([2, 2, 3, 1], &[3, 3], [&[1, 1], &[1, 1], &[2, 1], &[1, 1]]),
    ([2, 4, 6, 2], &[5, 6, 7], [&[3, 2, 3], &[1, 2, 2], &[1, 0, 2], &[2, 1, 1]]),
    ([2, 4, 8, 4], &[9, 9], [&[3, 3], &[1, 1], &[1, 1], &[1, 1]]),
    // Depthwise.
    ([3, 7, 7, 7], &[37, 33], [&[3, 3], &[1, 1], &[1, 1], &[1, 1]]),
    ([2, 20, 20, 20], &[30, 141], [&[5, 4], &[2, 3], &[2, 0], &[1, 2]]),
    ([2, 3, 3, 3], &[4, 5, 6], [&[2, 3, 1], &[2, 1, 2], &[3, 1, 0], &[2, 1, 1]]),
    ([1, 17, 17, 17], &[2000], [&[4], &[1], &[3], &[1]]),
    // Winograd's algorithms.
    ([3, 30, 45, 1], &[23, 19], [&[3, 3], &[1, 1], &[1, 0], &[1, 1]]),
    ([1, 32, 32, 1], &[7, 150], [&[3, 3], &[1, 1], &[3, 2], &[1, 1]]),
    ([9, 70, 130, 1], &[4, 4], [&[3, 3], &[1, 1], &[1, 1], &[1, 1]]),
    ([40, 96, 64, 2], &[2, 2], [&[3, 3], &[1, 1], &[1, 1], &[1, 1]]),
    ([2, 32, 47, 1], &[13, 14], [&[5, 5], &[1, 1], &[2, 1], &[1, 1]]),
    ([2, 64, 80, 1], &[15, 16], [&[3, 3], &[2, 2], &[0, 1], &[1, 1]]),
    ([3, 64, 70, 1], &[301], [&[3], &[1], &[1], &[1]]),
    ([2, 40, 64, 1], &[5, 39], [&[1, 5], &[1, 1], &[1, 4], &[1, 1]]),
    ([2, 48, 64, 1], &[13, 16], [&[4, 4], &[2, 2], &[2, 1], &[1, 1]]),
];

const POOLS: &[Case] = &[
    ([1, 1, 1, 1], &[5], [&[2], &[2], &[0], &[1]]),
    ([2, 9, 9, 1], &[3001], [&[5], &[3], &[2], &[2]]),
    ([3, 7, 7, 1], &[24, 24], [&[2, 2], &[2, 2], &[0, 0], &[1, 1]]),
    ([2, 5, 5, 1], &[71, 66], [&[3, 3], &[2, 2], &[1, 1], &[1, 1]]),
    ([2, 17, 17, 1], &[7, 7], [&[7, 7], &[7, 7], &[0, 0], &[1, 1]]),
    ([1, 3, 3, 1], &[9, 10], [&[2, 3], &[4, 1], &[1, 1], &[1, 2]]),
    ([1, 2, 2, 1], &[260, 270], [&[259, 260], &[1, 300], &[0, 0], &[1, 1]]),
    ([2, 3, 3, 1], &[5, 6, 7], [&[3, 2, 3], &[1, 2, 2], &[1, 0, 1], &[1, 1, 2]]),
];

/// The window, and the shapes of the input, the weight and the output.
fn shapes(&([batch, channels, filters, groups], image, window): &Case, ceil: bool) -> (Window, [[usize; 5]; 3]) {
    let padded = |values: &[usize], fill| {
        std::array::from_fn(|dim| (dim + values.len()).checked_sub(3).map_or(fill, |at| values[at]))
    };
    let (size, stride, padding, dilation) =
        (padded(window[0], 1), padded(window[1], 1), padded(window[2], 0), padded(window[3], 1));
    let image: [usize; 3] = padded(image, 1);
    let out = [0, 1, 2].map(|dim| {
        let room = image[dim] + 2 * padding[dim] - dilation[dim] * (size[dim] - 1) - 1;
        let overhangs = ceil && room.next_multiple_of(stride[dim]) < image[dim] + padding[dim];
        1 + if overhangs { room.div_ceil(stride[dim]) } else { room / stride[dim] }
    });
    let shape = |first, second, [d, h, w]: [usize; 3]| [first, second, d, h, w];
    let shapes = [shape(batch, channels, image), shape(filters, channels / groups, size), shape(batch, filters, out)];
    (Window { size, stride, padding, dilation, groups }, shapes)
}

/// Every output cell, tap and input cell that meet, in order.
fn contacts(slide: &Slide) -> Vec<(usize, usize, usize)> {
    let pairs = (0..volume(slide.out)).flat_map(|out| (0..slide.taps()).map(move |tap| (out, tap)));
    let contact = |(out, tap)| {
        let (window, offset) = (cell_at(out, slide.out), cell_at(tap, slide.size));
        let cell = [0, 1, 2].map(|dim| {
            (window[dim] * slide.stride[dim] + offset[dim] * slide.dilation[dim]).wrapping_sub(slide.padding[dim])
        });
        (0..3).all(|dim| cell[dim] < slide.image[dim]).then(|| (out, tap, index_of(cell, slide.image)))
    };
    pairs.filter_map(contact).collect()
}

/// The results of the three passes, in the order of the input, the weight and the output.
fn passes(window: &Window, [input, weight, grad]: &[Array; 3], bias: Option<&Array>) -> [Array; 3] {
    let results = [input, weight, grad].map(|array| unset(array.shape(), array.dtype));
    Cpu.conv_input_grad(window, grad, weight, &results[0]).unwrap();
    Cpu.conv_weight_grad(window, grad, input, &results[1]).unwrap();
    Cpu.conv(window, input, weight, bias, &results[2]).unwrap();
    results
}

#[test]
fn convolution_and_its_gradients_match_the_definition() {
    for (case, (seed, dtype)) in CONVOLUTIONS
        .iter()
        .flat_map(|case| (0..).zip([DType::F32, DType::F64, DType::BF16]).map(move |kind| (case, kind)))
    {
        let (window, shapes) = shapes(case, false);
        let arrays = [0, 1, 2].map(|index| random(&shapes[index], dtype, seed + 10 * index as u64));
        let bias = (dtype != DType::BF16).then(|| random(&shapes[1][..1], dtype, 98));
        let slide = Slide::new(&window, &arrays[0], &arrays[2]);
        let ([batch, channels, filters, groups], [x, w, g]) = (case.0, arrays.each_ref().map(values));
        let (biases, contacts, share) = (bias.as_ref().map(values), contacts(&slide), channels / groups);
        let (mut dx, mut dw, mut y) = (vec![0.0; x.len()], vec![0.0; w.len()], vec![0.0; g.len()]);
        for (plane, filter) in (0..batch * filters).map(|plane| (plane, plane % filters)) {
            let at_y = plane * volume(slide.out);
            y[at_y..][..volume(slide.out)].fill(biases.as_ref().map_or(0.0, |biases| biases[filter]));
            for channel in 0..share {
                let at_x = (plane / (filters / groups) * share + channel) * volume(slide.image);
                let at_w = (filter * share + channel) * slide.taps();
                for &(out, tap, cell) in &contacts {
                    y[at_y + out] += x[at_x + cell] * w[at_w + tap];
                    dx[at_x + cell] += g[at_y + out] * w[at_w + tap];
                    dw[at_w + tap] += g[at_y + out] * x[at_x + cell];
                }
            }
        }
        for order in [[0, 1, 2, 3, 4], [0, 2, 3, 4, 1]] {
            let input = Array::empty_with(Layout::ordered(&shapes[0], order.into_iter()), dtype, Device::Cpu).unwrap();
            input.assign(&arrays[0]).unwrap();
            let results = passes(&window, &[input, arrays[1].clone(), arrays[2].clone()], bias.as_ref());
            for ((found, expected), name) in
                results.iter().zip([&dx, &dw, &y]).zip(["input gradient", "weight gradient", "output"])
            {
                assert_close(found, expected, &format!("{name} of {case:?} in {dtype}, in the order {order:?}"));
            }
        }
    }
}

#[test]
fn convolution_repeats_bit_for_bit_on_any_number_of_threads() {
    for case in CONVOLUTIONS {
        let (window, shapes) = shapes(case, false);
        let arrays = shapes.map(|shape| random(&shape, DType::F32, 2));
        let [alone, shared] = [1, 5].map(|threads| {
            set_num_threads(threads).unwrap();
            passes(&window, &arrays, None).each_ref().map(values)
        });
        assert!(alone == shared, "{case:?}");
    }
}

#[test]
fn pooling_and_its_gradient_match_the_definition() {
    let kinds = [(DType::F32, false), (DType::F32, true), (DType::F64, true), (DType::BF16, false), (DType::I16, true)];
    for (case, (dtype, ceil)) in POOLS.iter().flat_map(|case| kinds.map(|kind| (case, kind))) {
        let (window, [input_shape, _, out_shape]) = shapes(case, ceil);
        let (input, grad) = (random(&input_shape, dtype, ceil.into()), random(&out_shape, dtype, 3));
        let (slide, x, g) = (Slide::new(&window, &input, &grad), values(&input), values(&grad));
        // Ties, NaN and windows that hold nothing but minus infinity.
        let awkward = |(at, &x): (usize, &f64)| match at % 97 {
            _ if !dtype.is_float() => x,
            13 | 14 => f64::NAN,
            _ if at < 2 * slide.image[2] => f64::NEG_INFINITY,
            _ => x.round(),
        };
        let (peaks, scale) =
            (x.iter().enumerate().map(awkward).collect::<Vec<_>>(), if dtype.is_float() { 0.3 } else { 1.0 });
        let (mut sums, mut maxima, mut places) = (vec![0.0; g.len()], vec![0.0; g.len()], vec![-1.0; g.len()]);
        let (mut sum_grad, mut max_grad) = (vec![0.0; x.len()], vec![0.0; x.len()]);
        for (at_x, at_y) in (0..x.len()).step_by(volume(slide.image)).zip((0..).step_by(volume(slide.out))) {
            for (out, _, cell) in contacts(&slide) {
                let (out, peak) = (at_y + out, peaks[at_x + cell]);
                sums[out] += x[at_x + cell] * scale;
                sum_grad[at_x + cell] += g[out] * scale;
                if places[out] < 0.0 || peak > maxima[out] || peak.is_nan() {
                    (maxima[out], places[out]) = (peak, cell as f64);
                }
            }
            (at_y..at_y + volume(slide.out)).for_each(|out| max_grad[at_x + places[out] as usize] += g[out]);
        }
        let (out, indices, what) =
            (unset(&out_shape, dtype), unset(&out_shape, DType::I64), format!("{case:?} in {dtype}"));
        Cpu.pool(&window, &input, scale, &out, None).unwrap();
        assert_close(&out, &sums, &format!("sums of {what}"));
        Cpu.pool(&window, &array_of(&peaks, &input_shape, dtype), 1.0, &out, Some(&indices)).unwrap();
        assert_close(&out, &maxima, &format!("maxima of {what}"));
        assert_close(&indices, &places, &format!("indices of {what}"));
        for (indices, scale, expected) in [(None, scale, sum_grad), (Some(&indices), 1.0, max_grad)] {
            if dtype.is_float() {
                let out = unset(&input_shape, dtype);
                Cpu.pool_grad(&window, &grad, scale, indices, &out).unwrap();
                assert_close(&out, &expected, &format!("gradient of {what}"));
            }
        }
    }
}
