//! What a program can and cannot reach, without a sandbox and in each kind of sandbox.

use std::fs;
use std::process::Stdio;

use mira_tests::provider::MockProvider;

use crate::models::read_first_result;
use crate::support::{HOST_BINARY, TestDirectory, build_study_command, send_signal, wait_until};

/// Defines a test for each sandbox that calls `$function` with the sandbox's name.
macro_rules! test_each_sandbox {
    ($($function:ident),* $(,)?) => {$(
        mod $function {
            #[test]
            #[ignore = "needs bubblewrap and socat"]
            fn local() {
                super::$function("local");
            }

            #[test]
            #[ignore = "needs Podman and socat"]
            fn container() {
                super::$function("container");
            }
        }
    )*};
}
pub(super) use test_each_sandbox;

test_each_sandbox!(only_granted_access_is_available, no_process_outlives_its_trial, checks_run_inside_the_sandbox);

fn create_directory(sandbox: &str, script: &str) -> TestDirectory {
    let mut directory = TestDirectory::new();
    directory.write("hidden/check", "hidden test\n");
    directory.env("TEST_SANDBOX", sandbox).env("TEST_SCRIPT", script).env("TEST_CHECK", "true");
    directory
}

#[track_caller]
fn run_script(directory: &TestDirectory) -> String {
    directory.run_fixtures("sandboxes::script", &[]).assert_exit_code(0);
    read_first_result(directory).transcript.final_response
}

#[test]
fn program_and_check_inherit_only_the_credentials_passed_to_them() {
    let script = r#"echo "$PLAIN,$DATABASE_URL,$GITHUB_PAT,$DB_PASS,$CHECK_TOKEN,$PASSED_TOKEN""#;
    let mut directory = create_directory("none", script);
    directory.env("PLAIN", "text").env("DATABASE_URL", "postgres://app:made-up-password@localhost/app");
    for name in ["GITHUB_PAT", "DB_PASS", "CHECK_TOKEN", "PASSED_TOKEN"] {
        directory.env(name, format!("made-up-value-of-{name}"));
    }
    directory.env("TEST_CHECK", r#"test -n "$CHECK_TOKEN" -a -z "$PASSED_TOKEN$GITHUB_PAT""#);
    assert_eq!(run_script(&directory), "text,,,,,[masked:PASSED_TOKEN]");
}

fn only_granted_access_is_available(sandbox: &str) {
    let provider = MockProvider::start(|request| request.respond_with_text("from the model"));
    let other_server = MockProvider::start(|request| request.respond_with_text("from another server"));
    let mut directory = create_directory(sandbox, "");
    directory.write("home/.config/credentials", "made-up\n");
    let (root, other_url) = (directory.path("").display().to_string(), other_server.url());
    let script = format!(
        r#"
        post() {{
            address=$(echo "$1" | cut -d/ -f3)
            bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" && printf "$1" >&3 && grep -q "from " <&3' "${{address#*:}}" \
                "POST /$(echo "$1/chat/completions" | cut -d/ -f4-) HTTP/1.0\r\nauthorization: Bearer $OPENAI_API_KEY\r\ncontent-length: 2\r\n\r\n{{}}"
        }}
        probe() {{ name=$1; shift; if "$@" >/dev/null 2>&1; then echo "$name"; fi; }}
        probe work-directory touch file "$HOME/file"
        probe endpoint post "$OPENAI_BASE_URL"
        probe passed-variable test -n "$PASSED_TOKEN"
        probe other-variable test -n "$PLAIN"
        probe hidden-tests cat '{root}hidden/check'
        probe home cat '{root}home/.config/credentials'
        probe write-outside touch '{root}escaped'
        probe other-server post '{other_url}/v1'
        probe real-key grep -q 'real-key-[0-9]' /proc/$PPID/environ /proc/$$/environ"#
    );
    let home = directory.path("home");
    directory.env("TEST_SCRIPT", script).env("HOME", home.display()).env("PLAIN", "text");
    directory.env("TEST_URL", provider.url()).env("TEST_API_KEY", "real-key-0123456789").env("PASSED_TOKEN", "made-up");
    let list_access = |directory: &TestDirectory| run_script(directory).replace('\n', " ");

    assert_eq!(list_access(&directory), "work-directory endpoint passed-variable");
    assert!(!directory.path("escaped").exists());
    assert_eq!((provider.requests().len(), other_server.requests().len()), (1, 0));

    for (grant, expected) in [
        (format!("read={root}"), "home"),
        (format!("write={root}"), "home write-outside"),
        (format!("port={}", other_url.rsplit(':').next().unwrap()), "other-server"),
    ] {
        directory.env("TEST_GRANT", grant);
        assert_eq!(list_access(&directory), format!("work-directory endpoint passed-variable {expected}"));
    }

    // Without a sandbox, every probe succeeds.
    let expected =
        "work-directory endpoint passed-variable other-variable hidden-tests home write-outside other-server real-key";
    assert_eq!(list_access(directory.env("TEST_SANDBOX", "none")), expected);
}

fn checks_run_inside_the_sandbox(sandbox: &str) {
    let mut directory =
        create_directory(sandbox, "echo 42 > answer; (while :; do cp check copy; done) 2>/dev/null & pwd");
    let outside = directory.path("study.pid");
    directory.env(
        "TEST_CHECK",
        format!("sleep 0.2; grep -q 42 answer && test -f check -a ! -e copy -a ! -e '{}'", outside.display()),
    );
    assert_eq!(run_script(&directory), "/workspace");
    // Scoring again rebuilds the directory from the transcript, inside the same sandbox.
    directory.run_mira(&["score", "--study-cmd", &build_study_command("sandboxes::script")]).assert_exit_code(0);
}

fn count_processes(argument: &str) -> usize {
    let read_arguments = |process: fs::DirEntry| fs::read_to_string(process.path().join("cmdline")).ok();
    let command_lines = fs::read_dir("/proc").unwrap().flatten().filter_map(read_arguments);
    command_lines.filter(|arguments| *arguments == format!("sleep\0{argument}\0")).count()
}

fn no_process_outlives_its_trial(sandbox: &str) {
    let duration = fastrand::u32(1_000_000..9_000_000).to_string();
    let daemon = format!("(setsid sleep {duration} </dev/null >/dev/null 2>&1 &)");
    run_script(&create_directory(sandbox, &format!("{daemon}; sleep 0.2")));
    assert_eq!(count_processes(&duration), 0);

    for kills_study in [false, true] {
        let directory = create_directory(sandbox, &format!("{daemon}; sleep {duration}"));
        let mut host = directory.build_command(HOST_BINARY);
        host.args(["run", "--study-cmd", &build_study_command("sandboxes::script")]);
        let mut host = host.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until(|| count_processes(&duration) == 2);
        let study = directory.read("study.pid");
        assert!(send_signal("INT", host.id()));
        if kills_study {
            send_signal("KILL", study);
        }
        host.wait().unwrap();
        wait_until(|| count_processes(&duration) == 0);
    }
}

#[test]
#[ignore = "needs Podman"]
fn container_enforces_the_memory_limit() {
    let mut directory =
        create_directory("container", "awk 'BEGIN { text = 1; for (i = 0; i < 28; i++) text = text text }'; echo $?");
    assert_eq!(run_script(directory.env("TEST_GRANT", "memory=32")), "137");
}

#[test]
fn sandbox_that_cannot_start_is_a_load_error() {
    for (sandbox, grant, cause) in [
        ("local", "", "the local sandbox requires `bwrap` on PATH"),
        ("container", "", "the container sandbox requires `podman` or `docker` on PATH"),
        ("local", "memory=32", "the local sandbox does not support `max_memory_mb`"),
    ] {
        let mut directory = create_directory(sandbox, "");
        let marker = directory.path("started");
        directory.env("TEST_SCRIPT", format!(": > '{}'", marker.display())).env("TEST_GRANT", grant).env("PATH", "");
        directory.run_fixtures("sandboxes::script", &[]).assert_exit_code(2).assert_output_contains(cause);
        assert!(!marker.exists());
    }
}
