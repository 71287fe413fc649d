use anyhow::Result;
use lockstep_harness::chaos;

use crate::support::load::occupy;

#[tokio::test(flavor = "multi_thread")]
async fn a_seeded_run_ends_equal() -> Result<()> {
    let _turn = occupy(1).await;
    let report = chaos::run(1, 1).await?;
    assert_eq!(report.runs.passed(), 1);
    assert!(
        report.faults.values().sum::<usize>() >= 5,
        "few faults took effect: {:?}",
        report.faults
    );
    Ok(())
}
