//! The extension's allocator: mimalloc, which serves the small allocations of a tiny operation faster than the system.

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

/// Freeing this much returns it to the system at once, where NumPy or another process may be about to need it.
const HUGE_BYTES: usize = 1 << 30;

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: each method hands its caller's promises on to mimalloc, which may collect at any time.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: see above.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: see above.
        unsafe { MiMalloc.realloc(start, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: see above.
        unsafe {
            MiMalloc.dealloc(start, layout);
            if layout.size() >= HUGE_BYTES {
                libmimalloc_sys::mi_collect(true);
            }
        }
    }
}

/// Has mimalloc keep freed pages for longer than a training step, so that the next step pays for no fresh ones.
pub fn tune() {
    const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
    const MILLISECONDS: std::ffi::c_long = 5000;
    // SAFETY: the option is only a number that the allocator reads, and 15 is its place in mimalloc.h.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, MILLISECONDS) };
    rushlight::backend::cache_blocks_up_to(512 << 10);
}
