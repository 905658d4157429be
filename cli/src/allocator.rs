//! Which allocator a process uses.
//!
//! A coordinator's state is millions of small records, which mimalloc hands out faster than the C
//! library. But setting up its heap is a large part of a short command's time, so every process
//! starts with the C library's.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Switch = Switch(AtomicBool::new(false));

struct Switch(AtomicBool);

unsafe extern "C" {
    fn mi_is_in_heap_region(block: *const c_void) -> bool;
}

/// For the rest of this process's life.
pub(crate) fn expect_a_large_state() {
    ALLOCATOR.0.store(true, Ordering::Relaxed);
}

impl Switch {
    fn current(&self) -> &dyn GlobalAlloc {
        if self.0.load(Ordering::Relaxed) { &MiMalloc } else { &System }
    }

    fn owner(&self, block: *mut u8) -> &dyn GlobalAlloc {
        // SAFETY: it only looks the address up. Whoever has one of mimalloc's blocks sees the flag.
        let is_mimallocs =
            self.0.load(Ordering::Relaxed) && unsafe { mi_is_in_heap_region(block.cast()) };
        if is_mimallocs { &MiMalloc } else { &System }
    }
}

// SAFETY: each block goes back to the allocator that it came from.
unsafe impl GlobalAlloc for Switch {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.current().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.current().alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.owner(block).realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.owner(block).dealloc(block, layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_of_any_size_go_back_to_their_own_allocator_after_the_switch() {
        let switch = Switch(AtomicBool::new(false));
        for size in [8, 5_000, 40 << 20, 600 << 20] {
            let layout = Layout::from_size_align(size, 8).unwrap();
            // SAFETY: each block is freed once, with its layout.
            unsafe {
                switch.0.store(false, Ordering::Relaxed);
                let early = switch.alloc(layout);
                switch.0.store(true, Ordering::Relaxed);
                let late = switch.alloc(layout);
                assert!(!mi_is_in_heap_region(early.cast()) && mi_is_in_heap_region(late.cast()));
                [early, late].into_iter().for_each(|block| switch.dealloc(block, layout));
            }
        }
    }
}
