//! Raw access to arrays, and temporary memory, for kernels.

use std::cell::RefCell;
use std::marker::PhantomData;

use crate::backend::{Array, HostMemory, Memory};
use crate::base::Element;

/// A pointer that the tasks of one kernel share.
///
/// Views alias freely, so kernels cannot hold slices of their operands. Each keeps inside its arrays' layouts, and no
/// two of its tasks write one element.
pub struct Ptr<T>(pub *mut T);

// SAFETY: the pointer itself is only an address. Each use of it is `unsafe`, under the rule above.
unsafe impl<T> Send for Ptr<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Ptr<T> {}

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> Ptr<T> {
    /// The address `offset` elements further on.
    #[inline(always)]
    pub fn at(self, offset: usize) -> *mut T {
        self.0.wrapping_add(offset)
    }

    #[inline(always)]
    pub fn offset(self, offset: usize) -> Self {
        Self(self.at(offset))
    }
}

/// The same address, as a value that the compiler cannot predict.
///
/// It keeps a chain of additions as it is, where the compiler would work out each address in advance and spill them.
#[inline(always)]
pub fn opaque<T>(address: *mut T) -> *mut T {
    address.map_addr(opaque_count)
}

/// [`opaque`] for a number. It also keeps a loop from being vectorised.
#[inline(always)]
#[allow(unused_mut)]
pub fn opaque_count(mut count: usize) -> usize {
    // SAFETY: the instruction is only a comment.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) count, options(nomem, nostack, preserves_flags))
    };
    count
}

impl Array {
    /// The address of the first element of an array on the CPU.
    #[inline]
    pub(super) fn bytes(&self) -> Ptr<u8> {
        let Memory::Host(memory) = &self.buffer.memory else { unreachable!("operations check devices") };
        Ptr(memory.as_ptr().wrapping_add(self.layout.offset * self.dtype.size()))
    }

    /// The same, for a type as wide as the dtype.
    #[inline]
    pub(super) fn ptr<T>(&self) -> Ptr<T> {
        assert_eq!(size_of::<T>(), self.dtype.size());
        Ptr(self.bytes().0.cast())
    }
}

/// Evaluates the body with `$T` standing for an integer as wide as the dtype, for kernels that only move elements.
macro_rules! with_bits {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_bits!(@match $dtype, $T, $body, 1 => u8, 2 => u16, 4 => u32, _ => u64)
    };
    (@match $dtype:expr, $T:ident, $body:expr, $($size:pat => $type:ty),*) => {
        match $dtype.size() {
            $($size => {
                type $T = $type;
                $body
            })*
        }
    };
}

pub(super) use with_bits;

const LARGEST_KEPT: usize = 4 << 20;

thread_local! {
    /// Blocks that this thread used last, and so probably has in its cache.
    static SPARE: RefCell<Vec<(usize, HostMemory)>> = const { RefCell::new(Vec::new()) };
}

/// Aligned temporary elements, not yet set.
pub struct Scratch<T>(Option<(usize, HostMemory)>, PhantomData<T>);

impl<T: Element> Scratch<T> {
    #[inline]
    pub fn new(len: usize) -> Self {
        let bytes = (len * size_of::<T>()).max(4096);
        let block = SPARE.with_borrow_mut(Vec::pop).filter(|&(size, _)| size >= bytes);
        let fresh = || (bytes, HostMemory::new(bytes).expect("no memory is left for a kernel's scratch space"));
        Self(Some(block.unwrap_or_else(fresh)), PhantomData)
    }

    #[inline]
    pub fn ptr(&self) -> Ptr<T> {
        Ptr(self.0.as_ref().map_or(std::ptr::null_mut(), |(_, memory)| memory.as_ptr().cast()))
    }
}

impl<T> Drop for Scratch<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.0.take().filter(|&(size, _)| size <= LARGEST_KEPT) {
            SPARE.with_borrow_mut(|spare| spare.push(block));
        }
    }
}
