//! Keeps the tests that run many pipelines from starving each other on a small machine.
//!
//! An idle pipeline polls too, so past a point more tests at once get less done, and time out.

use tokio::sync::{Semaphore, SemaphorePermit};

static CORES: Semaphore = Semaphore::const_new(2);

/// Waits for a test's turn. It keeps `cores` busy, of two, until it drops the permit.
pub async fn occupy(cores: u32) -> SemaphorePermit<'static> {
    let permit = CORES.acquire_many(cores).await;
    permit.expect("the semaphore is never closed")
}
