use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Polls until `probe` gives a value. An error from it ends the wait at once.
pub async fn wait_for<T>(
    what: &str,
    timeout: Duration,
    mut probe: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = probe().await? {
            return Ok(value);
        }
        ensure!(started.elapsed() < timeout, "waited {timeout:?} for {what}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
