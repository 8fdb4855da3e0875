//! Programs as subjects, end to end: their verdicts, and cleanup of their processes and directories.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use crate::support::{HOST_BINARY, TestDirectory, build_study_command, send_signal, wait_until};

enum TerminationCause {
    Timeout,
    SignalHost(&'static str),
    KillStudy,
}

#[track_caller]
fn has_exited(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

/// Terminates a case that never exits, waits until its processes and work directory are gone, and returns the
/// host's exit code.
fn terminate_blocked_case(cause: TerminationCause) -> Option<i32> {
    let mut directory = TestDirectory::new();
    let process_info = directory.path("note");
    directory.env("NOTE", process_info.display());
    let timeout = if let TerminationCause::Timeout = cause { "3" } else { "600" };
    let mut host = directory.build_command(HOST_BINARY);
    host.args(["run", "--study-cmd", &build_study_command("programs::endless"), "--timeout", timeout]);
    let mut host = host.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();

    wait_until(|| fs::read_to_string(&process_info).is_ok_and(|process_info| process_info.ends_with('\n')));
    let process_info = directory.read(process_info);
    let [work_directory, study, processes @ ..] = &process_info.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{process_info}")
    };
    match cause {
        TerminationCause::Timeout => {}
        TerminationCause::SignalHost(name) => assert!(send_signal(name, host.id())),
        TerminationCause::KillStudy => assert!(send_signal("KILL", study)),
    }
    let code = host.wait().unwrap().code();
    wait_until(|| has_exited(study) && processes.iter().copied().all(has_exited));
    wait_until(|| !Path::new(work_directory).exists());
    code
}

#[test]
fn nothing_outlives_a_timeout() {
    assert_eq!(terminate_blocked_case(TerminationCause::Timeout), Some(1));
}

#[test]
fn nothing_outlives_an_interrupted_run() {
    assert_eq!(terminate_blocked_case(TerminationCause::SignalHost("INT")), Some(130));
    assert_eq!(terminate_blocked_case(TerminationCause::SignalHost("TERM")), Some(130));
}

#[test]
fn nothing_outlives_a_killed_host() {
    assert_eq!(terminate_blocked_case(TerminationCause::SignalHost("KILL")), None);
}

#[test]
fn nothing_outlives_a_killed_study() {
    assert_eq!(terminate_blocked_case(TerminationCause::KillStudy), Some(1));
}

#[test]
fn a_crash_fails_under_a_negative_scorer() {
    TestDirectory::new()
        .run_fixtures("programs::crashing", &[])
        .assert_exit_code(1)
        .assert_output_contains("exited with status 3: no disk");
}

#[test]
fn a_missing_program_fails_even_where_errors_are_allowed() {
    TestDirectory::new()
        .run_fixtures("programs::missing", &[])
        .assert_exit_code(1)
        .assert_output_contains("could not start `./no-such-agent`");
}

#[test]
fn truncation_leaves_no_partial_secret() {
    let mut directory = TestDirectory::new();
    directory.env("MY_API_KEY", "QQQQ0123456789abcdefgZZZZ").run_fixtures("programs::leaky", &[]).assert_exit_code(0);
    let case = fs::read_dir(directory.list_runs()[0].join("cases")).unwrap().next().unwrap().unwrap().path();
    let saved: String = fs::read_dir(case).unwrap().map(|file| directory.read(file.unwrap().path())).collect();
    assert!(saved.contains("cut here") && saved.contains("[masked:MY_API_KEY]"));
    assert!(!saved.contains("QQQ") && !saved.contains("ZZZ"));
}
