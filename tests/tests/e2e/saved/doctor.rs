//! `doctor` and `completions`.

use super::*;

fn run_doctor(directory: &TestDirectory, fixtures: &str, flags: &[&str]) -> CommandOutput {
    directory.run_mira(&[&["doctor", "--study-cmd", &build_study_command(fixtures)], flags].concat())
}

#[test]
fn valid_project_has_no_findings_and_runs_no_cases() {
    let directory = create_directory_with_rows(&[("a", "yes")]);
    directory.write("mira.toml", "[presets.smoke]\nsamples = 'a'\n[targets.sim]\ntimeout = 5\n");
    directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(0);
    run_doctor(&directory, ROWS_FIXTURE, &[])
        .assert_exit_code(0)
        .assert_output_contains("1 eval and 1 case")
        .assert_output_contains("1 run in")
        .assert_output_contains("0 errors, 0 warnings");
    assert_eq!(read_calls(&directory).len(), 1);
}

#[test]
fn unmatched_settings_produce_warnings() {
    let directory = create_directory_with_rows(&[("a", "yes")]);
    directory.write("mira.toml", "[presets.smoke]\nevals = 'keyd'\n[targets.'cloud/n']\ntimeout = 5\n");
    let output =
        run_doctor(&directory, "saved::keyed", &[]).assert_exit_code(0).assert_output_contains("0 errors, 3 warnings");
    output
        .assert_output_contains("did you mean `keyed`")
        .assert_output_contains("did you mean `cloud/m`")
        .assert_output_contains("CLOUD_API_KEY");
}

#[test]
fn errors_in_the_configuration_or_the_studies_exit_non_zero() {
    let directory = TestDirectory::new();
    run_doctor(&directory, ROWS_FIXTURE, &[]).assert_exit_code(2).assert_output_contains("rows.jsonl");
    directory.run_mira(&["doctor", "--study-cmd", "false"]).assert_exit_code(3).assert_output_contains("saved runs");
    directory.write("mira.toml", "[launchers.mine]\nscript = 'gone.rs'\n");
    directory.run_mira(&["doctor"]).assert_exit_code(2).assert_output_contains("gone.rs");
    directory.write("mira.toml", "[result]\n");
    directory.run_mira(&["doctor"]).assert_exit_code(2).assert_output_contains("did you mean `results`");
}

#[test]
fn fix_removes_stale_files_and_renders_reports_and_nothing_else() {
    let directory = create_directory_with_rows(&[("a", "yes"), ("b", "yes")]);
    directory.run_fixtures(ROWS_FIXTURE, &[]).assert_exit_code(0);
    let (run, report) = (get_latest_run(&directory), directory.read_latest_report());
    let stale = [run.join("meta.json.0a1b2c3d.tmp"), list_case_directories(&run)[0].join("result.json.tmp")];
    let others = [run.join("notes.md"), directory.path("results/draft.tmp")];
    stale.iter().chain(&others).for_each(|path| directory.write(path, "{"));
    remove_file(&directory, run.join("report.json"));

    run_doctor(&directory, ROWS_FIXTURE, &[])
        .assert_exit_code(0)
        .assert_output_contains("2 stale temporary files")
        .assert_output_contains("lacks report.json");
    assert!(stale.iter().all(|path| path.exists()));
    run_doctor(&directory, ROWS_FIXTURE, &["--fix"]).assert_exit_code(0).assert_output_contains("0 warnings");
    assert!(!stale.iter().any(|path| path.exists()) && others.iter().all(|path| path.exists()));
    assert_eq!(directory.read_latest_report(), report);

    let result = list_case_directories(&run)[1].join("result.json");
    remove_file(&directory, &result);
    run_doctor(&directory, ROWS_FIXTURE, &["--fix"])
        .assert_exit_code(0)
        .assert_output_contains("not complete")
        .assert_output_contains("--resume");
    directory.write(&result, "{");
    run_doctor(&directory, ROWS_FIXTURE, &["--fix"]).assert_exit_code(2).assert_output_contains("result.json");
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_and_their_flags() {
    let directory = TestDirectory::new();
    directory.write("script", directory.run_mira(&["completions", "bash"]).assert_exit_code(0).stdout);
    for (words, word_index, expected) in [("mer", 1, "merge"), ("run --resu", 2, "--resume")] {
        let completion_command =
            r#"_mira mira "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[@]}""#;
        let script = format!(". ./script; COMP_WORDS=(mira {words}); COMP_CWORD={word_index}; {completion_command}");
        assert_eq!(
            CommandOutput::from_command(directory.build_command("bash").args(["-c", &script])).combine_streams().trim(),
            expected
        );
    }
}

#[test]
fn every_shell_gets_a_script() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        TestDirectory::new().run_mira(&["completions", shell]).assert_exit_code(0).assert_output_contains("partition");
    }
    TestDirectory::new().run_mira(&["completions", "csh"]).assert_exit_code(2);
}
