//! Running slow work without stalling the runtime or flooding the store.

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinError;

use crate::StoreError;
use crate::error::Result;

/// Each transfer holds a few chunks in memory, so this also bounds memory.
const AT_ONCE: usize = 4;

/// The results, in order. The first failure drops the rest of the work.
pub(crate) async fn few_at_a_time<T>(work: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    // Unordered, so that one large file does not hold up the small ones behind it.
    let numbered: Vec<_> = work.into_iter().enumerate().map(numbered).collect();
    let mut done: Vec<_> = stream::iter(numbered).buffer_unordered(AT_ONCE).try_collect().await?;
    done.sort_unstable_by_key(|(position, _)| *position);
    Ok(done.into_iter().map(|(_, value)| value).collect())
}

async fn numbered<T, F>((position, work): (usize, F)) -> Result<(usize, T)>
where
    F: Future<Output = Result<T>>,
{
    Ok((position, work.await?))
}

/// Runs file I/O or hashing on a thread that may block.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(tokio::task::spawn_blocking(work).await)
}

/// A task's own result. Its panic becomes the caller's.
pub(crate) fn joined<T>(result: std::result::Result<Result<T>, JoinError>) -> Result<T> {
    result.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(cancelled) => Err(StoreError::unavailable(cancelled)),
    })
}
