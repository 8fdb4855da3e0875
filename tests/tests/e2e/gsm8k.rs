//! The GSM8K example reproduces the published counts under both `cargo test` and `cargo mira`.

use crate::project::{CargoProject, build_dependency_lines, build_package_table};
use crate::support::get_repository_root;

#[test]
#[ignore = "needs the reference data"]
fn reference_solutions_match_published_counts_under_cargo_test_and_cargo_mira() {
    let project = CargoProject::empty();
    let (package, libraries) = (build_package_table("graded-gsm8k", "2024"), build_dependency_lines());
    let rest = "serde = { version = \"1\", features = [\"derive\"] }\n[[test]]\nname = \"evals\"\nharness = false\n";
    project.write("Cargo.toml", format!("{package}[dev-dependencies]\n{libraries}{rest}"));
    project
        .write("tests/evals.rs", std::fs::read(get_repository_root().join("examples/gsm8k/tests/evals.rs")).unwrap());

    project.run_cargo(&["test"]).assert_exit_code(0).assert_output_contains("4 passed");
    let as_single_tests = project.run_cargo(&[
        "test", "--", "gsm8k::1", "gsm8k::2", "gsm8k::3", "gsm8k::4", "gsm8k::5", "gsm8k::6", "gsm8k::7", "gsm8k::8",
        "gsm8k::9",
    ]);
    let matrix = project.run_mira(&["-q"]).assert_exit_code(0);
    for (system, correct_count) in
        [("6b_finetuning", 286), ("6b_verification", 515), ("175b_finetuning", 458), ("175b_verification", 742)]
    {
        let system_lines = || {
            as_single_tests
                .stdout
                .lines()
                .filter(|line| line.starts_with("test ") && line.contains(&format!("@{system} ")))
        };
        assert_eq!(
            (system_lines().filter(|line| line.ends_with("ok")).count(), system_lines().count()),
            (correct_count, 1_319),
            "{system}"
        );
        assert!(matrix.stdout.contains(&format!("{correct_count}/1319")), "{}", matrix.stdout);
    }
}
