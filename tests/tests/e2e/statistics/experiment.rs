//! `--experiment`.

use super::{SCRIPTED_FIXTURE, assert_rounded_fields};
use crate::support::{CommandOutput, TestDirectory, build_study_command, get_repository_root};

const THREE_TREATMENTS: &str = r#"
[[treatments]]
name = "old"
env.RESULTS = "4*P 8*F"

[[treatments]]
name = "tweaked"
env.RESULTS = "5*P 7*F"

[[treatments]]
name = "new"
env.RESULTS = "./new.txt"
"#;

fn run_experiment(directory: &TestDirectory, plan: &str, args: &[&str]) -> CommandOutput {
    directory.write("plans/plan.toml", plan);
    directory.write("plans/new.txt", "12*P");
    directory.run_fixtures(SCRIPTED_FIXTURE, &[&["--experiment", "plans/plan.toml"], args].concat())
}

#[test]
fn all_treatments_run_after_a_failure_and_improvement_is_reported() {
    let directory = TestDirectory::new();
    let output = run_experiment(&directory, THREE_TREATMENTS, &[])
        .assert_exit_code(1)
        .assert_output_contains("It is undecided whether tweaked differs from old");
    assert_eq!(output.stdout.lines().next(), Some("new is better than old (+66.7 points)."));
    for (run, label) in directory.list_runs().iter().zip(["old", "tweaked", "new"]) {
        assert_eq!(directory.read_json(run.join("meta.json"))["label"], label);
        assert_eq!(directory.read(run.join("experiment.toml")), THREE_TREATMENTS);
    }
    assert_eq!(directory.read_latest_report()["summary"]["passed"], 12);
    run_experiment(&directory, THREE_TREATMENTS, &["--format", "md", "--no-save", "--min-pass-rate", "0"])
        .assert_exit_code(0)
        .assert_output_contains("| `new` `overall` | 12 |");
    assert_eq!(directory.list_runs().len(), 3);
}

#[test]
fn plan_selects_study_cases_and_baseline_unless_overridden() {
    let mut directory = TestDirectory::new();
    directory.env("TARGETS", "x y z").write("plans/new.txt", "12*P");
    directory.write(
        "mira.toml",
        format!("[launchers.ours]\ncmd = {:?}\n[presets.few]\ntargets = 'x,y'", build_study_command(SCRIPTED_FIXTURE)),
    );
    let rest = "[slice]\nsamples = ['s1*', 's9']\ntrials = '2'\n[compare]\nbaseline = 'new'\ngroup_by = 'parity'";
    directory.write("plans/plan.toml", format!("launcher = 'ours'\npreset = 'few'\n{rest}\n{THREE_TREATMENTS}"));

    let report =
        directory.run_mira(&["--experiment", "plans/plan.toml", "--format", "json"]).assert_exit_code(1).parse_json();
    assert_eq!(report["sentence"], "No treatment is shown to be better than new.");
    assert_eq!(report["treatments"][2]["summary"]["passed"], 4 * 2 * 2);
    let old = &report["comparisons"][0];
    assert_eq!([&old["a"]["name"], &old["b"]["name"], &old["groups"][0]["group"]], ["new", "old", "even"]);
    // Six comparisons: two targets and the overall result, for each of two treatments.
    assert_rounded_fields(&old["overall"], &[("p_drop", "0.125"), ("p_drop_adjusted", "0.750")]);

    directory
        .run_mira(&["--experiment", "plans/plan.toml", "--samples", "s0", "--trials", "1", "--targets", "z"])
        .assert_exit_code(0);
    assert_eq!(directory.read_latest_report()["summary"]["scored"], 1);
}

#[test]
fn treatment_error_does_not_stop_other_treatments() {
    let directory = TestDirectory::new();
    let plan = THREE_TREATMENTS.replace("env.RESULTS = \"5*P 7*F\"", "env.PAGE_SIZE = 'many'");
    run_experiment(&directory, &plan, &[])
        .assert_exit_code(3)
        .assert_output_contains("error: tweaked: ")
        .assert_output_contains("new is better than old");
    assert_eq!(directory.list_runs().len(), 2);
}

#[test]
fn budget_is_shared_across_treatments() {
    let mut directory = TestDirectory::new();
    let args = ["--max-cost", "15", "-j", "1", "--min-pass-rate", "0"];
    run_experiment(directory.env("COST", 1), THREE_TREATMENTS, &args)
        .assert_exit_code(5)
        .assert_output_contains("new: --max-cost")
        .assert_output_contains("run --resume ");
    let spent =
        |run: &std::path::PathBuf| directory.read_json(run.join("meta.json"))["summary"]["spend_usd"].as_f64().unwrap();
    assert_eq!(directory.list_runs().iter().map(spent).collect::<Vec<_>>(), [12.0, 3.0]);
}

#[test]
fn saved_runs_contain_no_api_key_from_the_plan() {
    let directory = TestDirectory::new();
    run_experiment(&directory, &format!("{THREE_TREATMENTS}env.OTHER_API_KEY = 'sk-0123456789abcdef'"), &[])
        .assert_exit_code(1);
    for run in directory.list_runs() {
        assert!(
            ["experiment.toml", "meta.json"].iter().all(|file| !directory.read(run.join(file)).contains("sk-0123"))
        );
    }
}

#[test]
fn invalid_plan_is_rejected_before_the_run() {
    let directory = TestDirectory::new();
    for (plan, message) in [
        (String::new(), "there is no treatment"),
        (
            format!("[slice]\nsample = 'a'{THREE_TREATMENTS}"),
            "plan.toml:2: unknown key `sample`; did you mean `samples`?",
        ),
        (format!("[slice]\nsamples = []{THREE_TREATMENTS}"), "this selects nothing"),
        (format!("[slice]\ntrials = 0{THREE_TREATMENTS}"), "plan.toml:2"),
        (format!("[compare]\nbaseline = 'olde'{THREE_TREATMENTS}"), "did you mean `old`?"),
        (format!("preset = 'none'{THREE_TREATMENTS}"), "plan.toml: there is no [presets.none]"),
        (format!("study = 'another'{THREE_TREATMENTS}"), "the plan is for the study `another`"),
        (THREE_TREATMENTS.replace("tweaked", "old"), "treatment 2 needs a `name` of its own"),
        (format!("{THREE_TREATMENTS}env.'A=B' = 'c'"), "which is not a valid environment variable"),
    ] {
        run_experiment(&directory, &plan, &[]).assert_exit_code(2).assert_output_contains(message);
    }
    run_experiment(&directory, THREE_TREATMENTS, &["--out", "report.xml"])
        .assert_exit_code(2)
        .assert_output_contains("json or md");
    assert!(directory.list_runs().is_empty());
}

#[test]
fn the_plan_in_the_manual_runs() {
    let manual = std::fs::read_to_string(get_repository_root().join("docs/statistics.md")).unwrap();
    let mut directory = TestDirectory::new();
    directory.write("plan.toml", manual.split("```toml").nth(1).unwrap().split("```").next().unwrap());
    directory.write(
        "mira.toml",
        format!("[launchers.support]\ncmd = {:?}\n[presets.smoke]", build_study_command(SCRIPTED_FIXTURE)),
    );
    let output = directory.env("RESULTS", "P").env("TARGETS", "anthropic/a").run_mira(&[
        "--experiment",
        "plan.toml",
        "--samples",
        "*",
    ]);
    output
        .assert_exit_code(0)
        .assert_output_contains("whether terse differs from current")
        .assert_output_contains("by topic");
}
