//! Case selection.

use crate::support::{TestDirectory, build_study_command};

/// Returns the keys of the trials that `flags` select.
fn get_selected_keys(directory: &TestDirectory, fixtures: &str, flags: &[&str]) -> Vec<String> {
    let report =
        directory.run_fixtures(fixtures, &[flags, &["--format", "json"]].concat()).assert_exit_code(0).parse_json();
    let results: Vec<mira::RunResult> = serde_json::from_value(report["cases"].clone()).unwrap();
    results.iter().map(mira::RunResult::key).collect()
}

#[test]
fn flags_only_narrow_the_matrix() {
    let mut directory = TestDirectory::new();
    directory.env("PAGE_SIZE", 1);
    let keys = |flags: &str| {
        get_selected_keys(&directory, "verdicts::matrix verdicts::passing", &flags.split(' ').collect::<Vec<_>>())
    };
    assert_eq!(keys("--evals *").len(), 20);
    assert_eq!(keys("--evals pass*,other"), ["passing/s0@sim", "passing/s1@sim"]);
    assert_eq!(keys("spain@sim"), ["matrix/geo/spain@sim[effort=low]", "matrix/geo/spain@sim[effort=high]"]);
    assert_eq!(keys("--samples g*n --targets l*l --axis effort=high"), ["matrix/geo/spain@local/small[effort=high]"]);
    assert_eq!(keys("--tag smoke --axis target=sim --axis effort=low").len(), 2);
    assert_eq!(
        keys("--limit 1 --targets sim --axis effort=low"),
        ["passing/s0@sim", "matrix/geo/france@sim[effort=low]"]
    );
    assert_eq!(keys("passing/s1 --trials 2"), ["passing/s1@sim#0", "passing/s1@sim#1"]);
}

#[test]
fn flag_overrides_the_matching_preset_field() {
    let directory = TestDirectory::new();
    directory.write("mira.toml", "[presets.quick]\ntargets = 'sim'\nsamples = ['sum']\naxes = { effort = 'low' }\n");
    assert_eq!(
        get_selected_keys(&directory, "verdicts::matrix", &["--preset", "quick"]),
        ["matrix/sum@sim[effort=low]"]
    );
    let keys = get_selected_keys(&directory, "verdicts::matrix", &["--preset", "quick", "--axis", "effort=high"]);
    assert_eq!(keys, ["matrix/sum@sim[effort=high]"]);
}

#[test]
fn a_subject_gets_its_target_axis_value_and_seed() {
    let directory = TestDirectory::new();
    let response = |seed: &[&str]| {
        directory
            .run_fixtures("verdicts::matrix", &[&["sum@local/small[effort=high]", "--trials", "2"], seed].concat())
            .assert_exit_code(0);
        directory.read_latest_report()["cases"][1]["transcript"]["final_response"].clone()
    };
    assert_eq!(response(&[]), r#"yes sum small Some("high") Some(11)"#);
    assert_eq!(response(&["--seed", "100"]), r#"yes sum small Some("high") Some(101)"#);
}

#[test]
fn an_empty_selection_suggests_near_matches() {
    let directory = TestDirectory::new();
    for (flags, suggestion) in [
        (&["matrx"][..], "`matrix`"),
        (&["veiw"], "`cargo mira view`"),
        (&["--targets", "anthropic/*"], "`cargo mira list`"),
        (&["--evals", "matirx"], "`matrix`"),
        (&["--samples", "geo/frnace"], "`geo/france`"),
        (&["--targets", "local/smal"], "`local/small`"),
        (&["--tag", "smok"], "`smoke`"),
        (&["--axis", "efort=low"], "`effort`"),
        (&["--axis", "effort=hihg"], "`high`"),
        (&["--tag", "smoke", "--samples", "geo/spain"], "no case matches them all"),
    ] {
        directory.run_fixtures("verdicts::matrix", flags).assert_exit_code(4).assert_output_contains(suggestion);
    }
    assert!(directory.list_runs().is_empty());
}

#[test]
fn list_counts_the_selection_and_runs_nothing() {
    let directory = TestDirectory::new();
    let list = |fixtures, flags: &[&str]| {
        directory.run_mira(&[&["list", "--study-cmd", &build_study_command(fixtures)], flags].concat())
    };
    list("verdicts::matrix", &["--tag", "smoke"])
        .assert_exit_code(0)
        .assert_output_contains("geo/france, sum")
        .assert_output_contains("effort=low|high")
        .assert_output_contains("12 cases selected");
    list("verdicts::matrix", &["--tag", "none"]).assert_exit_code(4);
    list("verdicts::broken", &[]).assert_exit_code(2).assert_output_contains("not today");
    assert!(directory.list_runs().is_empty());
}

#[test]
fn groups_come_from_axes_and_then_from_metadata() {
    let directory = TestDirectory::new();
    let passed = |key: &str, value: &str| {
        directory
            .run_fixtures("verdicts::matrix", &["--group-by", key])
            .assert_exit_code(0)
            .assert_output_contains(value);
        directory.read_latest_report()["groups"][key][value]["passed"].as_u64()
    };
    assert_eq!([passed("effort", "low"), passed("topic", "geo"), passed("size", "7")], [Some(6), Some(8), Some(6)]);
    assert_eq!(passed("topic", "(unset)"), Some(4));
}

#[test]
fn unusual_ids_are_saved_and_selected_distinctly() {
    let directory = TestDirectory::new();
    let output =
        directory.run_fixtures("hazards::odd_ids", &[]).assert_exit_code(0).assert_output_contains("16 passed");
    assert!(!output.combine_streams().contains('\u{1b}'));
    let case_directories = std::fs::read_dir(directory.list_runs()[0].join("cases")).unwrap();
    let names: std::collections::HashSet<_> =
        case_directories.map(|entry| entry.unwrap().file_name().to_ascii_lowercase()).collect();
    assert!(names.len() == 16 && names.iter().all(|name| name.len() < 140), "{names:?}");
    for case in directory.read_latest_report()["cases"].as_array().unwrap() {
        let id = case["sample"].as_str().unwrap();
        assert_eq!(
            get_selected_keys(&directory, "hazards::odd_ids", &["--samples", id]),
            [format!("odd_ids/{id}@sim")]
        );
    }
}

#[test]
fn word_that_is_no_command_starts_no_paid_run() {
    let (mut directory, study) =
        (TestDirectory::new(), crate::support::build_study_command("saved::keyed saved::other"));
    directory.env("CLOUD_API_KEY", "set").write("rows.jsonl", r#"{"id": "tools", "input": "yes"}"#);
    let run = |args: &[&str]| directory.run_mira(&[args, &["--study-cmd", &study]].concat());
    run(&["ls"]).assert_exit_code(2).assert_output_contains("did you mean `cargo mira list`?");
    run(&["-q", "tool"]).assert_exit_code(2).assert_output_contains("use `cargo mira run tool`");
    assert!(!directory.path("calls.log").exists() && directory.list_runs().is_empty());
    run(&["other"]).assert_exit_code(0);
    run(&["run", "ls"]).assert_exit_code(0);
    assert_eq!(directory.read("calls.log"), "o\ntools\n");
}
