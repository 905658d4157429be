//! The memory that pieces travel in. All transfers of a process share one allowance.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

/// Part of the stored format.
pub(super) const PIECE_BYTES: u64 = 8 << 20;
pub(super) const IN_FLIGHT: usize = 16;
/// Above the largest block that glibc keeps when it is freed, as it might for each thread. Only
/// the pages that are written take memory.
const RESERVED_BYTES: usize = 33 << 20;

static TURNS: Semaphore = Semaphore::const_new(IN_FLIGHT);
static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

pub(super) struct Buffer {
    bytes: Vec<u8>,
    _turn: SemaphorePermit<'static>,
}

impl Buffer {
    /// An empty one, once one is free.
    pub(super) async fn take() -> Self {
        let _turn = TURNS.acquire().await.expect("it is never closed");
        let spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop();
        Self { bytes: spare.unwrap_or_else(|| Vec::with_capacity(RESERVED_BYTES)), _turn }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        self.bytes.clear();
        // A read that was dropped midway takes the memory with it.
        spare.extend((self.bytes.capacity() > 0).then(|| std::mem::take(&mut self.bytes)));
        // An idle process keeps none.
        if TURNS.available_permits() == IN_FLIGHT - 1 {
            spare.clear();
        }
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
