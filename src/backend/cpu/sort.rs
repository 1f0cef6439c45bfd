//! Sorting, selection by rank, and searches of what is sorted.

use fearless_simd::prelude::*;
use parking_lot::Mutex;

use super::memory::Ptr;
use super::primitives::with_class;
use super::simd::{Number, load, with_simd};
use super::threads;
use crate::backend::{Array, Rank, check_room};
use crate::base::{DType, Dims, Element, Result, Scalar};
use crate::pointwise::Class;

/// A contiguous array of a compute class, with the lines along `dim` as its rows.
fn as_rows(input: &Array, dim: usize) -> Result<Array> {
    let order: Dims = (0..input.shape().len()).filter(|&other| other != dim).chain([dim]).collect();
    let (rows, dtype) = (input.with_layout(input.layout.permuted(&order)), Class::of(input.dtype).dtype());
    if rows.dtype == dtype { rows.contiguous() } else { rows.copy_as(dtype) }
}

/// The elements of what [`as_rows`] returned.
fn elements<T>(rows: &Array) -> &[T] {
    // SAFETY: the array is contiguous and not empty, and no kernel here writes to its input.
    unsafe { std::slice::from_raw_parts(rows.ptr::<T>().0, rows.numel()) }
}

/// Bits that order as the value does, with NaN last and the two zeros equal.
#[inline(always)]
fn order_key<T: Element>(value: T) -> u64 {
    // Negative numbers have all their bits flipped, and the others their sign.
    let ordered = |bits: u64| bits ^ ((bits as i64 >> 63) as u64 | 1 << 63);
    match (value.into(), T::DTYPE) {
        (Scalar::Float(x), _) if x.is_nan() => u64::MAX >> (64 - 8 * size_of::<T>()),
        (Scalar::Float(x), DType::F32) => ordered(u64::from((x as f32 + 0.0).to_bits()) << 32) >> 32,
        (Scalar::Float(x), _) => ordered((x + 0.0).to_bits()),
        (_, DType::I32) => (value.cast::<i64>() + (1 << 31)) as u64,
        _ => value.cast::<i64>() as u64 ^ (1 << 63),
    }
}

/// Some of the indices that sort each line, and where they go.
struct Sorting<'a, T> {
    values: &'a [T],
    len: usize,
    descending: bool,
    /// The one place in the order that is wanted. Without it, the first `keep` are.
    rank: Option<Rank>,
    /// `[outer, keep, inner]`.
    out: Ptr<i64>,
    keep: usize,
    inner: usize,
}

pub fn argsort(input: &Array, dim: usize, descending: bool, out: &Array) -> Result<()> {
    find_order(input, dim, descending, None, out)
}

pub fn arg_rank(rank: Rank, input: &Array, dim: usize, out: &Array) -> Result<()> {
    find_order(input, dim, false, Some(rank), out)
}

fn find_order(input: &Array, dim: usize, descending: bool, rank: Option<Rank>, out: &Array) -> Result<()> {
    let (rows, len, keep) = (as_rows(input, dim)?, input.shape()[dim], out.shape()[dim]);
    let inner = input.shape()[dim + 1..].iter().product();
    check_room("sort", len, 2 * rows.dtype.size())?;
    with_class!(Class::of(input.dtype), T => {
        Sorting::<T> { values: elements(&rows), len, descending, rank, out: out.ptr(), keep, inner }.run()
    });
    Ok(())
}

impl<T: Number> Sorting<'_, T> {
    fn run(&self) {
        let flip = if self.descending { u64::MAX >> (64 - 8 * size_of::<T>()) } else { 0 };
        let key = move |x: T| order_key(x) ^ flip;
        let keys = self.values.iter().copied().map(key);
        // Integers seldom use their range.
        let [least, most] = match T::DTYPE {
            DType::F32 => [0, u32::MAX.into()],
            _ => with_simd!(_ => keys.fold([u64::MAX, 0], |[least, most], key| [least.min(key), most.max(key)])),
        };
        let (span, is_short) = (most - least, u32::try_from(self.len).is_ok());
        let offset = move |x: T| key(x).wrapping_sub(least);
        if is_short && span < self.len as u64 && self.keep == self.len {
            self.count(span as usize + 1, move |x| offset(x) as usize);
        } else if is_short && u32::try_from(span).is_ok() {
            // A key and its index sort as one number, which makes the order stable.
            self.compare(move |x, index| offset(x) << 32 | index as u64, |entry| entry as u32 as usize);
        } else {
            self.compare(move |x, index| u128::from(key(x)) << 64 | index as u128, |entry| entry as usize);
        }
    }

    /// Visits each line with some scratch space, and its part of the output.
    fn for_lines<S>(&self, cost: usize, visit: impl Fn(&[T], &mut Vec<S>, Order) + Sync) {
        let &Self { len, keep, inner, .. } = self;
        threads::for_ranges(self.values.len() / len, len * cost, &|lines| {
            let mut scratch = Vec::new();
            for line in lines {
                let start = self.out.offset(line / inner * keep * inner + line % inner);
                scratch.clear();
                visit(&self.values[line * len..][..len], &mut scratch, Order { start, len: keep, stride: inner });
            }
        });
    }

    /// Sorts by counting, when there are no more kinds of key than elements.
    fn count(&self, kinds: usize, key: impl Fn(T) -> usize + Sync) {
        self.for_lines(8, |line, scratch: &mut Vec<u32>, order| {
            // Each key is read once and held in range, so that a thread which writes meanwhile spoils only the order.
            scratch.reserve_exact(line.len() + kinds);
            scratch.extend(line.iter().map(|&x| key(x).min(kinds - 1) as u32));
            scratch.resize(line.len() + kinds, 0);
            let (keys, places) = scratch.split_at_mut(line.len());
            keys.iter().for_each(|&key| places[key as usize] += 1);
            places.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
            for (index, &key) in keys.iter().enumerate() {
                order.set(places[key as usize] as usize, index);
                places[key as usize] += 1;
            }
        });
    }

    fn compare<Entry: Ord + Copy + Send>(
        &self,
        pack: impl Fn(T, usize) -> Entry + Sync,
        index_of: impl Fn(Entry) -> usize + Sync,
    ) {
        let &Self { len, keep, rank, .. } = self;
        // When few are kept, the rest are dropped whenever this many have gathered, and set the bar for those that follow.
        let room = if rank.is_some() { len } else { len.min(keep.saturating_mul(2) + 16) };
        self.for_lines(if keep < len / 4 { 8 } else { 64 }, |line, entries, order| {
            entries.extend(line[..room].iter().enumerate().map(|(index, &x)| pack(x, index)));
            if let Some(rank) = rank {
                return order.set(0, index_of(*entries.select_nth_unstable(place_of(rank, line)).1));
            }
            let mut rest = (room..len).step_by(64);
            while entries.len() > keep {
                let bar = *entries.select_nth_unstable(keep).1;
                entries.truncate(keep);
                while entries.len() < room
                    && let Some(first) = rest.next()
                {
                    let mut rivals = rivals(&line[first..len.min(first + 64)], line[index_of(bar)], self.descending);
                    while rivals != 0 {
                        let index = first + rivals.trailing_zeros() as usize;
                        entries.extend(Some(pack(line[index], index)).filter(|&entry| entry < bar));
                        rivals &= rivals - 1;
                    }
                }
            }
            sort(entries);
            entries.iter().enumerate().for_each(|(place, &entry)| order.set(place, index_of(entry)));
        });
    }
}

/// One task's own line of the output.
struct Order {
    start: Ptr<i64>,
    len: usize,
    stride: usize,
}

impl Order {
    #[inline(always)]
    fn set(&self, place: usize, index: usize) {
        assert!(place < self.len);
        // SAFETY: the place lies inside the line.
        unsafe { *self.start.at(place * self.stride) = index as i64 };
    }
}

#[allow(clippy::eq_op)] // `x == x` leaves out NaN in a type that may be an integer.
fn place_of<T: Number>(rank: Rank, line: &[T]) -> usize {
    match (rank, line.iter().filter(|&x| x == x).count()) {
        (Rank::Nth(place), _) => place,
        (Rank::Median, numbers) if numbers < line.len() => numbers,
        (_, numbers) => numbers.saturating_sub(1) / 2,
    }
}

/// A bit for each of up to 64 values, which is set unless the value is sure not to sort before `bar`.
fn rivals<T: Number>(values: &[T], bar: T, descending: bool) -> u64 {
    #[inline(always)]
    fn beaten<S: Simd, T: Number>(simd: S, values: &[T], bar: T, descending: bool) -> u64 {
        let (bar, mut bits) = (T::Vector::<S>::splat(simd, bar), 0);
        for at in (0..values.len()).step_by(T::Vector::<S>::LEN) {
            // SAFETY: the load stops at the end of the slice.
            let x: T::Vector<S> = unsafe { load(simd, values.as_ptr().add(at), values.len() - at) };
            bits |= if descending { x.simd_le(bar) } else { x.simd_ge(bar) }.to_bitmask() << at;
        }
        bits
    }
    !with_simd!(simd => beaten(simd, values, bar, descending)) & u64::MAX >> (64 - values.len())
}

/// Sorts distinct entries. A long line is first split by rank, so that each free thread has a part.
fn sort<Entry: Ord + Send>(entries: &mut [Entry]) {
    if entries.len() < 1 << 15 || threads::is_busy() {
        return entries.sort_unstable();
    }
    let mut parts = vec![Mutex::new(entries)];
    while parts.len() < threads::num_threads().min(64) {
        threads::for_each(parts.len(), &|part| {
            let mut part = parts[part].lock();
            let middle = part.len() / 2;
            part.select_nth_unstable(middle);
        });
        let halves = parts.into_iter().map(Mutex::into_inner).map(|part| part.split_at_mut(part.len() / 2));
        parts = halves.flat_map(|(low, high)| [low, high]).map(Mutex::new).collect();
    }
    threads::for_each(parts.len(), &|part| parts[part].lock().sort_unstable());
}

pub fn search_sorted(sorted: &Array, values: &Array, right: bool, out: &Array) -> Result<()> {
    let (sorted, values) = (as_rows(sorted, 1)?, as_rows(values, 1)?);
    with_class!(Class::of(sorted.dtype), T => match right {
        true => search::<T>(&sorted, &values, out.ptr(), |probe, x| probe > x),
        false => search::<T>(&sorted, &values, out.ptr(), |probe, x| probe >= x),
    });
    Ok(())
}

fn search<T: Number>(sorted: &Array, values: &Array, out: Ptr<i64>, is_beyond: impl Fn(T, T) -> bool + Sync) {
    let (len, width) = (sorted.shape()[1], values.shape()[1]);
    let (sorted, values) = (elements::<T>(sorted), elements::<T>(values));
    threads::for_ranges(values.len(), 4 * (len.ilog2() as usize + 1), &|range| {
        for at in range {
            let (line, mut place, mut span) = (&sorted[at / width * len..][..len], len, len);
            // The answer lies between `place - span` and `place`.
            while span > 0 {
                let probe = place - span.div_ceil(2);
                place = std::hint::select_unpredictable(is_beyond(line[probe], values[at]), probe, place);
                span /= 2;
            }
            // SAFETY: the output has an element for each value, and each task has its own range.
            unsafe { *out.at(at) = place as i64 };
        }
    });
}
