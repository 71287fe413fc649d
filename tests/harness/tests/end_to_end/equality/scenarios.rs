use std::path::{Path, PathBuf};

use anyhow::Result;
use lockstep_harness::scenario::{self, Outcome};

use crate::support::load::occupy;

/// The starts of the names of the scenarios that must be followed through the binlog alone.
/// Another snapshot would make them equal too, and hide the fault.
const STREAMED: [&str; 9] = [
    "create-",
    "type-",
    "name-",
    "ddl-add-column-position",
    "ddl-drop-readd-column",
    "ddl-rename-column",
    "ddl-truncate",
    "ddl-drop-recreate-table",
    "key-update-primary",
];

#[tokio::test(flavor = "multi_thread")]
async fn streamed_scenarios_end_equal_with_no_repeat_snapshot() -> Result<()> {
    let _turn = occupy(1).await;
    let (streamed, _) = streamed_and_other_files()?;
    for start in STREAMED {
        assert!(
            streamed.iter().any(|file| is_named(file, start)),
            "no scenario is named {start}*"
        );
    }
    let outcomes = scenario::run(&streamed).await?;
    assert_none(&outcomes, "differ or were snapshotted again", |result| {
        !matches!(result, Ok(0))
    });
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn other_scenarios_end_equal() -> Result<()> {
    let _turn = occupy(1).await;
    let (_, others) = streamed_and_other_files()?;
    assert_none(&scenario::run(&others).await?, "failed", Result::is_err);
    Ok(())
}

fn streamed_and_other_files() -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let files = scenario::find(&[Path::new(env!("CARGO_MANIFEST_DIR")).join("../scenarios")])?;
    Ok(files
        .into_iter()
        .partition(|file| STREAMED.iter().any(|start| is_named(file, start))))
}

fn is_named(file: &Path, start: &str) -> bool {
    file.file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with(start))
}

fn assert_none(outcomes: &[Outcome], fault: &str, has_fault: impl Fn(&Result<u64>) -> bool) {
    let names: Vec<_> = outcomes
        .iter()
        .filter(|it| has_fault(&it.result))
        .map(|it| &it.name)
        .collect();
    assert!(names.is_empty(), "{names:?} {fault}");
}
