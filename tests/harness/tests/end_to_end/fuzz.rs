use anyhow::Result;
use lockstep_harness::fuzz::{self, Mix, Workload};
use lockstep_harness::{Stack, scenario};

#[tokio::test(flavor = "multi_thread")]
async fn a_few_seeded_runs_end_equal() -> Result<()> {
    let report = fuzz::run(1, 6).await?;
    assert_eq!((report.passed, report.failed_seeds), (6, Vec::new()));
    assert!(report.statements >= 6 * 40, "MySQL accepted only {} statements", report.statements);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_workload_replays_as_a_scenario() -> Result<()> {
    let stack = Stack::start("fuzz-replay").await?;
    let mut workload = Workload::start(&stack.mysql.sql, 7).await?;
    for directive in ["start", "compare"] {
        workload.mark(directive);
        workload.run(Mix::Everything, 15).await?;
    }
    let file = stack.dir.path().join("fuzz-7.sql");
    std::fs::write(&file, &workload.script)?;
    scenario::run(&[file]).await?.remove(0).result?;
    stack.finish()
}
