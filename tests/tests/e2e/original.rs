//! Interoperability with the original Mira: our host runs its studies, and its host runs ours.

use std::path::{Path, PathBuf};

use crate::project::{CargoProject, build_package_table};
use crate::support::{CommandOutput, STUDY_BINARY, TestDirectory, get_repository_root};

pub fn get_original_install_path(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("TOOLS").expect("scripts/setup has installed the original in $TOOLS"))
        .join("original")
        .join(path)
}

#[test]
#[ignore = "needs the original's host"]
fn original_host_runs_and_scores_our_study() {
    let mut directory = TestDirectory::new();
    directory.env("PAGE_SIZE", 1);
    let study = format!("{STUDY_BINARY} verdicts::mixed verdicts::matrix");
    let host = |args: &[&str]| {
        CommandOutput::from_command(
            directory.build_command(get_original_install_path("bin/mira")).args(args).args(["--study-cmd", &study]),
        )
    };
    host(&["run", "--trials", "2"])
        .assert_exit_code(1)
        .assert_output_contains("30 passed / 32 scored (2 failed, 0 n/a, 12 skipped)");
    host(&["run", "--execute-only", "--artifacts", "kept"]).assert_exit_code(0);
    host(&["score", "--artifacts", "kept"]).assert_exit_code(1).assert_output_contains("15 passed / 16 scored");
}

#[test]
#[ignore = "needs the original's library from the registry"]
fn host_saves_full_transcripts_from_original_rust_library() {
    let mut project = CargoProject::empty();
    let dependencies =
        "mira-eval = \"=0.5.0\"\ntokio = { version = \"1\", features = [\"macros\", \"rt-multi-thread\", \"time\"] }";
    project.write(
        "Cargo.toml",
        format!(
            "{}[features]\nours = []\n[dependencies]\n{dependencies}\n",
            build_package_table("on-original", "2024")
        ),
    );
    project.write("src/main.rs", std::fs::read(get_repository_root().join("tests/bench/study.rs")).unwrap());
    project.env("CARGO_NET_OFFLINE", false).env("CASES", 3).env("SUBJECT", "long");
    project
        .run_mira(&["--study-bin", "on-original", "--trials", "2"])
        .assert_exit_code(0)
        .assert_output_contains("[PASS] bench/s2@sim#1");
    let case = std::fs::read_dir(project.list_runs()[0].join("cases")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(project.read_json(case.join("transcript.json"))["trajectory"]["steps"].as_array().unwrap().len(), 100);
}

#[test]
#[ignore = "needs the original's Python SDK"]
fn host_handles_printing_and_sequential_original_python_sdk() {
    let mut directory = TestDirectory::new();
    directory.env("PYTHONPATH", get_original_install_path("python").display()).write(
        "study.py",
        r#"
import time
import mira

study = mira.Study("theirs", version="0.1.0")
samples = [mira.Sample(str(n), prompt="?") for n in range(40, 45)]

@study.eval(name="greet", samples=samples, targets=[mira.target("sim")], scorers=[mira.not_contains("43")])
def greet(sample, cx):
    print("thinking", end="", flush=True)
    time.sleep(0.5)
    return mira.transcript(sample.id)

study.serve()
"#,
    );
    directory
        .run_mira(&["--study", "study.py", "--timeout", "2"])
        .assert_exit_code(1)
        .assert_output_contains("[FAIL] greet/43@sim")
        .assert_output_contains("4 passed / 5 scored");
}
