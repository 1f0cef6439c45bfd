//! Where a mask is set, and how often each integer occurs.

use std::ops::Range;

use super::simd::with_simd;
use super::threads;
use crate::backend::Array;
use crate::base::{DType, Result};

pub fn nonzero(mask: &Array) -> Result<Array> {
    let (len, start, rank) = (mask.numel(), mask.ptr::<u8>(), mask.shape().len());
    let (&width, leading) = mask.shape().split_last().expect("the mask has a dimension");
    let parts = threads::fixed_parts(len, 1);
    // SAFETY: the range lies inside the contiguous mask.
    let flags = move |range: Range<usize>| range.map(move |at| unsafe { *start.at(at) } != 0);
    let mut ends = vec![0];
    for part in 0..parts {
        let count: usize = with_simd!(_ => flags(threads::part(len, parts, part)).map(usize::from).sum());
        ends.push(ends[part] + count);
    }
    let out = Array::empty(&[ends[parts], rank], DType::I64, mask.device())?;
    let indices = out.ptr::<i64>();
    threads::for_each(parts, &|part| {
        let (range, mut next, end) = (threads::part(len, parts, part), ends[part], ends[part + 1]);
        // SAFETY: `found` is below `end`, and so in this part's own rows of the output.
        let set =
            move |found: usize, dim: usize, index: usize| unsafe { *indices.at(found * rank + dim) = index as i64 };
        for mut row in range.start / width..range.end.div_ceil(width) {
            let (first, origin) = (next, row * width);
            let places = origin.max(range.start)..(origin + width).min(range.end);
            // Writing every index, and moving on only after a set one, leaves nothing to mispredict.
            for (place, flag) in places.clone().zip(flags(places)) {
                if next == end {
                    break;
                }
                set(next, leading.len(), place - origin);
                next += usize::from(flag);
            }
            for (dim, &size) in leading.iter().enumerate().rev().take_while(|_| first < next) {
                (first..next).for_each(|found| set(found, dim, row % size));
                row /= size;
            }
        }
    });
    Ok(out)
}

pub fn bincount(values: &Array, out: &Array) -> Result<()> {
    let (len, bins) = (values.numel(), out.numel());
    // Each thread has counts of its own, if there are few enough to repay adding them up.
    let parts = (len / threads::GRAIN.max(4 * bins)).clamp(1, threads::num_threads());
    let counts = if parts == 1 { out.clone() } else { out.new_empty(&[parts, bins.next_multiple_of(16)])? };
    counts.fill(0)?;
    let (from, to, stride) = (values.ptr::<i64>(), counts.ptr::<i64>(), counts.numel() / parts);
    threads::for_each(parts, &|part| {
        let (from, to, bins) = (from, to.offset(part * stride), bins);
        // SAFETY: the part lies inside the values, and each bin inside the task's own counts.
        threads::part(len, parts, part).for_each(|at| unsafe { *to.at((*from.at(at) as usize).min(bins - 1)) += 1 });
    });
    for bin in (0..bins).take_while(|_| parts > 1) {
        // SAFETY: the tasks are over, and the bin lies inside each part's counts and the output.
        unsafe { *out.ptr::<i64>().at(bin) = (0..parts).map(|part| *to.at(part * stride + bin)).sum() };
    }
    Ok(())
}
