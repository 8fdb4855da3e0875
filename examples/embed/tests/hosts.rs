//! Checks that the example runs as its module documentation describes.

#[test]
fn it_hosts_a_copy_of_itself() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_example-embed")).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    assert!(stdout.contains("PASS shout/plain@sim") && stdout.contains("FAIL shout/sharp-s@sim"), "{stdout}");
}
