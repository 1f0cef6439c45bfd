//! Aligned host allocations. Large ones are reused, because fresh pages cost a fault each.

use std::alloc::{self, Layout};
use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::base::{Result, ensure};

const ALIGNMENT: usize = 64;
const SMALLEST_CACHED: usize = 32 << 10;
const LARGEST_CACHE: usize = 1 << 30;

/// Freed blocks as (size, address), oldest first. Only ever tried, so a fork cannot leave it locked against us.
static CACHE: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());
static BYTES_IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK_BYTES_IN_USE: AtomicUsize = AtomicUsize::new(0);
static LARGEST_CACHED: AtomicUsize = AtomicUsize::new(LARGEST_CACHE);

/// Leaves freed blocks of more than `bytes` to the global allocator.
///
/// That saves memory if the allocator keeps freed pages for a while, since it can also split and join them.
pub fn cache_blocks_up_to(bytes: usize) {
    LARGEST_CACHED.store(bytes, Relaxed);
}

struct Block {
    start: *mut u8,
    size: usize,
}

// SAFETY: a block is plain memory with one owner.
unsafe impl Send for Block {}

fn layout_of(size: usize) -> Layout {
    let alignment = if size < ALIGNMENT { 8 } else { ALIGNMENT };
    Layout::from_size_align(size, alignment).expect("`Block::new` bounds the size")
}

fn release(size: usize, start: *mut u8) {
    // SAFETY: the block came from `alloc` with this layout, and its one owner gives it up.
    unsafe { alloc::dealloc(start, layout_of(size)) }
}

/// Frees the oldest blocks until the cache adds at most an eighth to the most memory ever in use, with `coming` bytes.
fn trim(cache: &mut Vec<(usize, usize)>, coming: usize) {
    let in_use = BYTES_IN_USE.load(Relaxed) + coming;
    let peak = PEAK_BYTES_IN_USE.load(Relaxed).max(in_use);
    let allowed = (peak + peak / 8 - in_use).min(LARGEST_CACHE);
    let mut cached: usize = cache.iter().map(|&(size, _)| size).sum();
    while cached > allowed || cache.len() > 1024 {
        let (size, address) = cache.remove(0);
        release(size, address as *mut u8);
        cached -= size;
    }
}

/// Gives back every cached block, for when memory has run out.
#[cold]
fn empty_cache() {
    if let Some(mut cache) = CACHE.try_lock() {
        cache.drain(..).for_each(|(size, address)| release(size, address as *mut u8));
    }
}

impl Block {
    #[inline]
    fn new(bytes: usize) -> Result<Self> {
        ensure!(bytes < 1 << (usize::BITS - 2), OutOfMemory, "cannot allocate {bytes} bytes of host memory");
        let mut size = bytes.max(8);
        if size >= SMALLEST_CACHED {
            // Eight sizes for each power of two, so that shapes which vary a little share blocks.
            size = size.next_multiple_of(size.next_power_of_two() / 16);
            if let Some(block) = Self::reuse(size) {
                return Ok(block);
            }
            // Trimming first lets the allocator hand the same pages back.
            if let Some(mut cache) = CACHE.try_lock() {
                trim(&mut cache, size);
            }
        }
        // SAFETY: the size is not zero.
        let allocate = || unsafe { alloc::alloc(layout_of(size)) };
        let mut start = allocate();
        if start.is_null() {
            empty_cache();
            start = allocate();
        }
        if size >= SMALLEST_CACHED && !start.is_null() {
            PEAK_BYTES_IN_USE.fetch_max(BYTES_IN_USE.fetch_add(size, Relaxed) + size, Relaxed);
        }
        ensure!(!start.is_null(), OutOfMemory, "cannot allocate {bytes} bytes of host memory");
        Ok(Self { start, size })
    }

    /// The newest of the smallest cached blocks that fit. One of up to twice the size is better than fresh pages.
    fn reuse(size: usize) -> Option<Self> {
        let mut cache = CACHE.try_lock()?;
        let fitting = (0..cache.len()).rev().filter(|&index| (size..=2 * size).contains(&cache[index].0));
        let best = fitting.min_by_key(|&index| cache[index].0)?;
        let (size, start) = cache.remove(best);
        PEAK_BYTES_IN_USE.fetch_max(BYTES_IN_USE.fetch_add(size, Relaxed) + size, Relaxed);
        Some(Self { start: start as *mut u8, size })
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if self.size >= SMALLEST_CACHED {
            BYTES_IN_USE.fetch_sub(self.size, Relaxed);
            if let Some(mut cache) = CACHE.try_lock().filter(|_| self.size <= LARGEST_CACHED.load(Relaxed)) {
                cache.push((self.size, self.start as usize));
                return trim(&mut cache, 0);
            }
        }
        release(self.size, self.start);
    }
}

/// Refuses to start on `count` items of `size` bytes that cannot all be had: a failure halfway would abort.
pub fn check_room(operation: &str, count: usize, size: usize) -> Result<()> {
    let (bytes, mut trial) = (count.saturating_mul(size), Vec::<u8>::new());
    if bytes < 1 << 24 {
        return Ok(());
    }
    let fits =
        trial.try_reserve_exact(bytes).inspect_err(|_| empty_cache()).or_else(|_| trial.try_reserve_exact(bytes));
    // Without this the compiler may remove the allocation, and take it to have succeeded.
    std::hint::black_box(trial);
    ensure!(fits.is_ok(), OutOfMemory, "{operation}: there is not enough memory for {count} items of {size} bytes");
    Ok(())
}

/// Whatever keeps the bytes alive.
enum Owner {
    Own { _block: Block },
    Foreign { _keeper: Box<dyn Any + Send> },
}

/// Bytes that the host can address: our own, or borrowed from another library.
pub struct HostMemory {
    start: AtomicPtr<u8>,
    owner: Mutex<Owner>,
    lent: AtomicBool,
    read_only: AtomicBool,
}

impl HostMemory {
    /// `bytes` of memory whose contents are not yet set.
    #[inline]
    pub fn new(bytes: usize) -> Result<Self> {
        let block = Block::new(bytes)?;
        Ok(Self::over(block.start, Owner::Own { _block: block }))
    }

    #[inline]
    fn over(start: *mut u8, owner: Owner) -> Self {
        Self { start: start.into(), owner: Mutex::new(owner), lent: false.into(), read_only: false.into() }
    }

    /// Memory that belongs to `keeper`.
    ///
    /// # Safety
    /// The buffer's bytes from `start` must be aligned for its dtype, and valid for as long as `keeper` lives.
    pub unsafe fn borrowed(start: *mut u8, keeper: Box<dyn Any + Send>) -> Self {
        Self::over(start, Owner::Foreign { _keeper: keeper })
    }

    /// Marks borrowed bytes as not ours to change. The first in-place operation moves them to a copy.
    pub fn read_only(self) -> Self {
        Self { read_only: true.into(), ..self }
    }

    /// Whether the bytes must not be written where they are.
    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.read_only.load(Relaxed)
    }

    /// Moves read-only bytes to memory of their own.
    ///
    /// # Safety
    /// `len` must be the buffer's size.
    #[cold]
    pub(super) unsafe fn move_to_copy(&self, len: usize) -> Result<()> {
        let copy = Block::new(len)?;
        self.lend();
        // SAFETY: the block holds `len` bytes, and the old ones stay alive for their readers, having been lent.
        unsafe { self.move_to(copy.start, len, Box::new(copy)) };
        Ok(())
    }

    /// Whether another library owns the bytes.
    pub fn is_borrowed(&self) -> bool {
        matches!(*self.owner.lock(), Owner::Foreign { .. })
    }

    /// The first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.load(Relaxed)
    }

    /// The first byte, at an address that stays valid for as long as this value lives, even after a move.
    pub fn lend(&self) -> *mut u8 {
        self.lent.store(true, Relaxed);
        self.as_ptr()
    }

    /// Copies `len` bytes to `start`, which is this memory from then on.
    ///
    /// # Safety
    /// As for [`HostMemory::borrowed`]. Also, `len` must be the buffer's size, and only lent memory may be in use.
    pub unsafe fn move_to(&self, start: *mut u8, len: usize, keeper: Box<dyn Any + Send>) {
        // SAFETY: both places hold `len` bytes, by the caller's promise.
        unsafe { std::ptr::copy(self.as_ptr(), start, len) };
        self.start.store(start, Relaxed);
        self.read_only.store(false, Relaxed);
        let mut owner = self.owner.lock();
        let old = std::mem::replace(&mut *owner, Owner::Foreign { _keeper: Box::new(()) });
        *owner = Owner::Foreign { _keeper: Box::new((keeper, self.lent.load(Relaxed).then_some(old))) };
    }
}
