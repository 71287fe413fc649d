use anyhow::Result;
use lockstep_harness::fuzz;

#[tokio::test(flavor = "multi_thread")]
async fn a_few_seeded_runs_end_equal() -> Result<()> {
    let report = fuzz::run(1, 6).await?;
    assert_eq!((report.passed, report.failed_seeds), (6, Vec::new()));
    assert!(report.statements >= 6 * 40, "MySQL accepted only {} statements", report.statements);
    Ok(())
}
