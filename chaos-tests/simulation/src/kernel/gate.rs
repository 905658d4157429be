//! Where a real thread waits for its turn. std's own waits would lead back into the simulation.

use std::cell::UnsafeCell;

pub(super) struct Gate(UnsafeCell<libc::sem_t>);

// SAFETY: a POSIX semaphore is made to be shared between threads.
unsafe impl Sync for Gate {}

impl Gate {
    /// It is never freed, because a killed thread waits at it for good.
    pub(super) fn new() -> &'static Self {
        // SAFETY: the semaphore is plain data, and is set up at the address that it keeps.
        unsafe {
            let gate = Box::leak(Box::new(Self(UnsafeCell::new(std::mem::zeroed()))));
            libc::sem_init(gate.0.get(), 0, 0);
            gate
        }
    }

    pub(super) fn open(&self) {
        // SAFETY: it was set up by `new`.
        unsafe { libc::sem_post(self.0.get()) };
    }

    pub(super) fn pass(&self) {
        // SAFETY: it was set up by `new`.
        while unsafe { libc::sem_wait(self.0.get()) } != 0 {}
    }
}
