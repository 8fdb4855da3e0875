//! `init --python` and `--typescript`, the pytest plugin, the `node --test` entry, and the packages that contain them.

use std::{env, fs};

use mira_tests::provider::{MockProvider, MockRequest, MockResponse};

use crate::sdk_docs::DocumentationPage;
use crate::support::{CommandOutput, HOST_BINARY, TestDirectory, get_repository_root};

const REAL_KEY: &str = "real-key-0123456789";

const PYTHON_STUDY: &str = r#"
import os, mira

def answer(sample, cx):
    with open("trials.log", "a") as log:
        log.write(f"{os.getpid()} {sample.id} {os.environ['OPENAI_API_KEY']}\n")
    return sample.text

study = mira.Study("evals")
samples = [mira.Sample("right", "42"), mira.Sample("wrong", "41")]
options = {"scorers": [mira.contains("42")]}
study.eval("plain", samples=samples, **options)(answer)
study.eval("gated", samples=samples, min_pass_rate=0.5, **options)(answer)
study.eval("paid", samples=samples[:1], targets=[mira.target("openai/gpt-5", key_var="OPENAI_API_KEY")], **options)(answer)
study.eval("broken", samples=samples * 2, **options)(answer)
study.serve()
"#;

const TYPESCRIPT_STUDY: &str = r#"
import { appendFileSync } from "node:fs";
import { Study, contains, sample, target } from "mira-eval";

function run({ id, text }) {
  appendFileSync("trials.log", `${process.pid} ${id} ${process.env.OPENAI_API_KEY}\n`);
  return text;
}

const samples = [sample("right", { prompt: "42" }), sample("wrong", { prompt: "41" })];
const options = { run, samples, scorers: [contains("42")] };
await new Study("evals")
  .eval({ ...options, name: "plain" })
  .eval({ ...options, name: "gated", minPassRate: 0.5 })
  .eval({ ...options, name: "paid", samples: [samples[0]], targets: [target("openai/gpt-5", { keyVar: "OPENAI_API_KEY" })] })
  .eval({ ...options, name: "broken", samples: [...samples, ...samples] })
  .serve();
"#;

fn run_shell(directory: &TestDirectory, command_line: &str) -> CommandOutput {
    CommandOutput::from_command(directory.build_command("sh").args(["-c", command_line]))
}

/// A test runner's command line, which writes a JUnit report to `junit.xml`.
struct TestRunner {
    command: &'static str,
    filter_flag: &'static str,
}

impl TestRunner {
    /// Runs the tests with `flags`. Returns the output, and a sorted `name outcome` line for each test.
    fn run_tests(&self, directory: &TestDirectory, flags: &str) -> (CommandOutput, Vec<String>) {
        let _ = fs::remove_file(directory.path("trials.log"));
        let output = run_shell(directory, &format!("{} {flags}", self.command));
        let describe_test = |element: &str| {
            let name = element.split(" name=\"").nth(1).unwrap().split('"').next().unwrap();
            let outcome = ["failure", "error", "skipped"].into_iter().find(|tag| element.contains(&format!("<{tag}")));
            format!("{name} {}", outcome.unwrap_or("passed"))
        };
        let mut outcomes: Vec<_> = directory.read("junit.xml").split("<testcase").skip(1).map(describe_test).collect();
        outcomes.sort();
        (output, outcomes)
    }
}

const PYTEST: TestRunner = TestRunner { command: "python3 -m pytest --junit-xml junit.xml", filter_flag: "-k" };
const NODE_TEST: TestRunner = TestRunner {
    command: "node --test --test-reporter spec --test-reporter-destination stdout \
              --test-reporter junit --test-reporter-destination junit.xml",
    filter_flag: "--test-name-pattern",
};

/// Returns the process id, sample id and provider key of each trial of the latest run.
fn read_trials(directory: &TestDirectory) -> Vec<Vec<String>> {
    directory.read("trials.log").lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect()
}

fn check_harness_rules(runner: &TestRunner, directory: &mut TestDirectory) {
    directory.env("MIRA_PROGRAM", HOST_BINARY).env("OPENAI_API_KEY", REAL_KEY);
    let (output, outcomes) = runner.run_tests(directory, "");
    let output = output.assert_exit_code(1).assert_output_contains("response: 41").combine_streams();
    let expected = [
        "broken/cannot-run failure",
        "gated/@sim passed",
        "paid/right@openai/gpt-5 skipped",
        "plain/right@sim passed",
        "plain/wrong@sim failure",
    ];
    assert_eq!(outcomes, expected, "{output}");
    let trials = read_trials(directory);
    assert_eq!(trials.len(), 4);
    assert!(trials.iter().all(|trial| trial[0] == trials[0][0] && trial[2] != REAL_KEY), "{trials:?}");

    let show_line = output.split("cargo mira show ").nth(1).unwrap().lines().next().unwrap();
    let show_arguments: Vec<_> = ["show"].into_iter().chain(show_line.split(' ')).collect();
    directory.run_mira(&show_arguments).assert_exit_code(0).assert_output_contains("plain/wrong@sim");

    directory.env("MIRA_LIVE", "1");
    let (output, outcomes) = runner.run_tests(directory, &format!("{} paid", runner.filter_flag));
    output.assert_exit_code(0);
    assert_eq!(outcomes, ["paid/right@openai/gpt-5 passed"]);
    let trials: Vec<_> = read_trials(directory).iter().map(|trial| trial[1..].join(" ")).collect();
    assert_eq!(trials, [format!("right {REAL_KEY}")]);
}

fn create_python_project() -> TestDirectory {
    let mut directory = TestDirectory::new();
    directory.env("PYTHONPATH", get_repository_root().join("sdks/python/src").display());
    directory.env("PYTEST_PLUGINS", "mira.testing").env("MIRA_PROGRAM", HOST_BINARY).env("OPENAI_API_KEY", REAL_KEY);
    directory.run_mira(&["init", "--python"]).assert_exit_code(0);
    directory.write("study.py", PYTHON_STUDY);
    directory
}

#[test]
#[ignore = "needs pytest"]
fn pytest_follows_the_rules_of_cargo_test() {
    let mut directory = create_python_project();
    check_harness_rules(&PYTEST, &mut directory);
    directory.write("study.py", format!("print(file=open('imports.log', 'a'))\n{PYTHON_STUDY}"));
    for (flags, import_count) in [("--collect-only", 1), ("-k gated", 2)] {
        run_shell(&directory, &format!("pytest {flags}")).assert_exit_code(0);
        assert_eq!(directory.read("imports.log").len(), import_count, "{flags}");
    }
    directory.write("study.py", "raise RuntimeError('no database')");
    PYTEST.run_tests(&directory, "").0.assert_exit_code(2).assert_output_contains("no database");
}

#[test]
#[ignore = "needs pytest-xdist"]
fn xdist_workers_run_each_case_once() {
    let directory = create_python_project();
    let (_, outcomes) = PYTEST.run_tests(&directory, "-n 2 -k plain");
    assert_eq!(outcomes, ["plain/right@sim passed", "plain/wrong@sim failure"]);
    assert_eq!(read_trials(&directory).len(), 2);
}

#[test]
#[ignore = "needs Node and the built SDK"]
fn node_test_follows_the_rules_of_cargo_test() {
    let mut directory = TestDirectory::new();
    directory.run_mira(&["init", "--typescript"]).assert_exit_code(0);
    directory.write("study.mts", TYPESCRIPT_STUDY);
    fs::create_dir(directory.path("node_modules")).unwrap();
    let sdk = get_repository_root().join("sdks/typescript");
    std::os::unix::fs::symlink(sdk, directory.path("node_modules/mira-eval")).unwrap();
    check_harness_rules(&NODE_TEST, &mut directory);
    directory.write("study.mts", "throw new Error('no database');");
    NODE_TEST.run_tests(&directory, "").0.assert_exit_code(1).assert_output_contains("no database");
}

#[test]
fn init_keeps_existing_files_and_configuration() {
    let directory = TestDirectory::new();
    directory.write("study.py", "print('homework')");
    directory.run_mira(&["init", "--python"]).assert_exit_code(2).assert_output_contains("study.py already exists");
    assert!(!directory.path("tests").exists() && !directory.path("mira.toml").exists());

    directory.write("study.py", PYTHON_STUDY);
    directory.write("mira.toml", "[results]\ndir = \"runs\" # Shared.\n");
    directory.run_mira(&["init", "--python"]).assert_exit_code(0);
    directory.run_mira(&["init", "--python"]).assert_exit_code(0).assert_output_contains("set up already");
    directory.run_mira(&["init", "--typescript"]).assert_exit_code(0).assert_output_contains("--launcher typescript");
    assert_eq!(directory.read("study.py"), PYTHON_STUDY);
    assert_eq!(
        directory.read("mira.toml"),
        "default_launcher = \"python\"\n[results]\ndir = \"runs\" # Shared.\n\n\
         [launchers.python]\nstudy = \"study.py\"\n\n[launchers.typescript]\nstudy = \"study.mts\"\n"
    );
}

fn respond_as_geography_model(request: &MockRequest) -> MockResponse {
    request.respond_with_text(match request.body["model"].as_str() {
        Some("gpt-6.1-sol") => r#"{"reason": "One sentence.", "score": 1}"#,
        _ if request.body_contains("Peru") => "It is Lima.",
        _ => "It is Paris.",
    })
}

/// Follows docs/test-runners.md from `init` to a replay, in a project that has one of the packages installed.
fn follow_the_manual(directory: &mut TestDirectory, mira: &str, language: &str, runner: &TestRunner) {
    let search_path = env::var_os("PATH").unwrap();
    let without_rust = env::split_paths(&search_path).filter(|entry| !entry.join("cargo").exists());
    let search_path = env::join_paths([directory.path(".venv/bin")].into_iter().chain(without_rust)).unwrap();
    directory.env("PATH", search_path.display());
    let run_mira = |directory: &TestDirectory, arguments: &str| {
        run_shell(directory, &format!("{mira} {arguments}")).assert_exit_code(0).assert_output_excludes("cargo")
    };
    run_mira(directory, &format!("init --{language}"));
    run_mira(directory, "").assert_output_contains(&format!("next: {mira} view"));
    assert_eq!(runner.run_tests(directory, "").1, ["greet/hi@sim passed"]);

    let (code_language, agent_file) = if language == "python" { ("python", "agent.py") } else { ("ts", "agent.mts") };
    DocumentationPage::read("docs/test-runners.md").write_code_blocks(code_language, directory);
    let expect_outcome = |outcome| ["france", "peru"].map(|id| format!("capitals/{id}@openai/gpt-6-luna {outcome}"));
    let provider = MockProvider::start(respond_as_geography_model);
    directory.env("OPENAI_BASE_URL", provider.url());
    assert_eq!(runner.run_tests(directory, "").1, expect_outcome("skipped"));
    run_mira(directory, "list").assert_output_contains("(unavailable: set OPENAI_API_KEY to run it)");

    directory.env("OPENAI_API_KEY", REAL_KEY);
    run_mira(directory, "run --record --max-cost 1");
    run_mira(directory, "doctor").assert_output_contains("2 recordings in tests/recordings/evals");
    directory.remove_env("OPENAI_API_KEY");
    let (output, outcomes) = runner.run_tests(directory, "");
    assert_eq!(outcomes, expect_outcome("passed"), "{}", output.combine_streams());

    directory.write(agent_file, directory.read(agent_file).replace("one sentence", "two sentences"));
    let (output, outcomes) = runner.run_tests(directory, "");
    output.assert_exit_code(1).assert_output_contains(&format!("run: {mira} run --record=missing"));
    assert_eq!(outcomes, expect_outcome("failure"));
    assert_eq!(provider.requests().len(), 4, "only the recording run calls the agent's model and the judge");
}

#[test]
#[ignore = "needs Python, Node and their package registries"]
fn packages_go_from_init_to_an_offline_test_without_rust() {
    let packages = TestDirectory::new();
    let mut package_script = packages.build_command(get_repository_root().join("scripts/package"));
    CommandOutput::from_command(package_script.args([".", HOST_BINARY])).assert_exit_code(0);
    let packages_path = packages.path("").display().to_string();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut directory = TestDirectory::new();
            let requirements = format!("'{packages_path}'*.whl pytest 'pydantic-ai-slim[openai]'");
            let install = format!("python3 -m venv .venv && .venv/bin/pip install --no-compile {requirements}");
            run_shell(&directory, &install).assert_exit_code(0);
            follow_the_manual(&mut directory, "mira", "python", &PYTEST);
        });
        let mut directory = TestDirectory::new();
        let install = format!("echo {{}} > package.json && npm install --no-audit '{packages_path}'*.tgz openai");
        run_shell(&directory, &install).assert_exit_code(0);
        follow_the_manual(&mut directory, "npx --no-install mira", "typescript", &NODE_TEST);
    });
}
