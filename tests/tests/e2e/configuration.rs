//! `mira.toml`: validation errors, launchers and the results directory.

use crate::support::{CommandOutput, HOST_BINARY, STUDY_BINARY, TestDirectory};

#[test]
fn config_error_reports_line_number() {
    let invalid_configs = [
        ("default_lancher = \"a\"", 1, "unknown key `default_lancher`; did you mean `default_launcher`?"),
        ("\n[preset.smoke]\ntag = \"a\"", 2, "did you mean `presets`?"),
        ("[Results]\ndir = \"a\"", 1, "did you mean `results`?"),
        ("[presets.a]\n\ntags = \"a\"", 3, "did you mean `tag`?"),
        ("[results]\nwhere = \"a\"", 2, "choose from `dir`"),
        ("[targets.a]\nprice = { input = 1, ouput = 2 }", 2, "did you mean `output`?"),
        ("[targets.a.price]\ninput = 1\noutput = -2", 3, "0 or more"),
        ("[targets.a.price]\ninput = nan\noutput = 2", 2, "0 or more"),
        ("[targets.a]\nprice = { input = 1 }", 2, "`output`"),
        ("[targets.a]\ntimeout = -1", 2, "seconds above 0"),
        ("[presets.a]\ntimeout = 0", 2, "seconds above 0"),
        ("[presets.a]\ntimeout = 1e300", 2, "seconds above 0"),
        ("[presets.a]\nsamples = []", 2, "selects nothing"),
        ("[presets.a]\naxes = \"effort\"", 2, "name=a,b"),
        ("[presets.a]\naxes = [\"k=a\", \"k=b\"]", 2, "given twice"),
        ("\n[launchers.a]\nbin = \"a\"\ncmd = \"b\"", 2, "both `bin` and `cmd`"),
        ("[launchers.a]", 1, "starts nothing"),
        ("[launchers.a]\ncmd = \"a\"\npackage = \"b\"", 1, "not built from a package"),
        ("\ndefault_launcher = \"gret\"\n[launchers.greet]\nbin = \"a\"", 2, "did you mean `greet`?"),
        ("[results]\ndir = \"a", 2, "string"),
        (&format!("a = {}", "[".repeat(100_000)), 1, "recurs"),
    ];
    for (text, line, message) in invalid_configs {
        let directory = TestDirectory::new();
        directory.write("mira.toml", text);
        directory
            .run_mira(&["list"])
            .assert_exit_code(2)
            .assert_output_contains(&format!("mira.toml:{line}: "))
            .assert_output_contains(message);
    }
}

#[test]
fn non_utf8_or_oversized_config_is_rejected() {
    let directory = TestDirectory::new();
    directory.write("mira.toml", b"\xff\xfe#\0\n\0");
    directory.run_mira(&["list"]).assert_exit_code(2).assert_output_contains("not UTF-8");
    directory.write("mira.toml", "\n".repeat(5 << 20));
    directory.run_mira(&["list"]).assert_exit_code(2).assert_output_contains("larger than 4 MiB");
}

#[cfg(unix)]
#[test]
fn launchers_and_results_are_relative_to_the_file() {
    let directory = TestDirectory::new();
    directory.write("my tools/serve.sh", format!("echo \"$1\" > started\nexec '{STUDY_BINARY}' launched"));
    directory.write("deep/down/.keep", "");
    let launcher = |name| format!("launchers.{name}.cmd = \"sh 'my tools/serve.sh' '{name} $HOME'\"\n");
    let config =
        format!("default_launcher = \"usual\"\nresults.dir = \"saved\"\n{}{}", launcher("usual"), launcher("other"));
    directory.write("mira.toml", &config);
    let run_in_subdirectory = |args: &[&str]| {
        CommandOutput::from_command(
            directory.build_command(HOST_BINARY).current_dir(directory.path("deep/down")).args(args),
        )
    };

    run_in_subdirectory(&["run", "--launcher", "other"]).assert_exit_code(0);
    assert_eq!(directory.read("started"), "other $HOME\n");
    run_in_subdirectory(&[]).assert_exit_code(0);
    assert_eq!(directory.read("started"), "usual $HOME\n");
    assert!(directory.path("saved").is_dir() && !directory.path("deep/down/results").exists());
    run_in_subdirectory(&["run", "--launcher", "othr"])
        .assert_exit_code(2)
        .assert_output_contains("did you mean `other`?");

    // A run keeps its launcher when the default changes.
    directory.write("mira.toml", config.replacen("usual", "other", 1));
    directory.write("started", "");
    run_in_subdirectory(&["run", "--resume", "latest"]).assert_exit_code(0);
    assert_eq!(directory.read("started"), "usual $HOME\n");

    // A flag overrides the default. Its command runs in the original working directory, including on resume.
    run_in_subdirectory(&["run", "--study-cmd", "sh '../../my tools/serve.sh' flag"]).assert_exit_code(0);
    directory.write("deep/down/started", "");
    directory.run_mira(&["run", "--resume", "latest"]).assert_exit_code(0);
    assert_eq!(directory.read("deep/down/started"), "flag\n");
}

#[test]
#[ignore = "needs git"]
fn branch_of_a_detached_checkout_comes_from_the_ci_system() {
    for (marker, variable, value) in [
        ("JENKINS_URL", "GIT_BRANCH", "origin/team/topic"),
        ("TF_BUILD", "BUILD_SOURCEBRANCH", "refs/heads/team/topic"),
    ] {
        let mut directory = TestDirectory::new();
        let commit =
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "test"];
        for args in [&["init"][..], &commit, &["checkout", "--detach"]] {
            crate::support::CommandOutput::from_command(directory.build_command("git").args(args)).assert_exit_code(0);
        }
        directory.env(marker, "true").env(variable, value).run_fixtures("saved::other", &[]).assert_exit_code(0);
        let meta = directory.read_json(directory.list_runs()[0].join("meta.json"));
        assert_eq!(meta["environment"]["git"]["branch"], "team/topic");
    }
}
