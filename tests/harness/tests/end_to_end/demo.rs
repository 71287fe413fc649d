use std::process::Command;

#[test]
fn the_demo_ends_equal() {
    let mut demo = Command::new(env!("CARGO_BIN_EXE_lockstep-harness"));
    let output = demo.arg("demo").env_remove("DORIS_QUERY_ADDR").env_remove("DORIS_HTTP_ADDR").output().unwrap();
    let narration = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{narration}{}", String::from_utf8_lossy(&output.stderr));
    assert!(narration.contains("| c03 "), "the new column is not shown:\n{narration}");
}
