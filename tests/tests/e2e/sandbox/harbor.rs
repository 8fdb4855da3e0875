//! `cargo mira run --tasks`, on the example tasks and on tasks that try to subvert the verifier.

use mira_tests::provider::MockProvider;

use super::agents::{respond_with_command, run_with_only_loopback};
use super::isolation::test_each_sandbox;
use crate::models::read_results;
use crate::support::{CommandOutput, TestDirectory, get_repository_root};

test_each_sandbox!(oracle_passes_and_nop_fails_every_example, reward_comes_only_from_the_verifier);

fn run_tasks(directory: &TestDirectory, tasks: &str, agent: &str, sandbox: &str, flags: &[&str]) -> CommandOutput {
    directory.run_mira(&[&["run", "--tasks", tasks, "--agent", agent, "--sandbox", sandbox], flags].concat())
}

fn write_task(directory: &TestDirectory, name: &str, config: &str, solution: &str, test: &str) {
    directory.write(format!("tasks/{name}/task.toml"), config);
    directory.write(format!("tasks/{name}/instruction.md"), "Do it.");
    directory.write(format!("tasks/{name}/environment/Dockerfile"), "FROM docker.io/library/bash:5\nWORKDIR /app\n");
    directory.write(format!("tasks/{name}/solution/solve.sh"), solution);
    directory.write(format!("tasks/{name}/tests/test.sh"), test);
}

fn oracle_passes_and_nop_fails_every_example(sandbox: &str) {
    let (directory, tasks) = (TestDirectory::new(), get_repository_root().join("examples/harbor-tasks"));
    for (agent, exit_code, reward) in [("oracle", 0, 1.0), ("nop", 1, 0.0)] {
        run_tasks(&directory, tasks.to_str().unwrap(), agent, sandbox, &[]).assert_exit_code(exit_code);
        let rewards: Vec<_> =
            read_results(&directory).iter().map(|result| result.transcript.metric("reward")).collect();
        assert_eq!(rewards, [Some(reward); 5]);
    }
    // The saved flags select the tasks again.
    directory.run_mira(&["run", "--failed", "--limit", "1"]).assert_exit_code(1);
}

fn reward_comes_only_from_the_verifier(sandbox: &str) {
    let directory = TestDirectory::new();
    directory.write("outside/reward.txt", "1");
    let (outside, task_directory) = (directory.path("outside"), directory.path("tasks/read-tests"));
    let (fail, pass) = ("echo 0 > /logs/verifier/reward.txt", "echo 1 > /logs/verifier/reward.txt");
    let write_json = r#"echo '{"reward": 1}' > /logs/verifier/reward.json"#;
    let daemon = format!("setsid bash -c 'while sleep 0.01; do {pass}; done' </dev/null >/dev/null 2>&1 &");
    let link = format!("rm -r /logs/verifier; ln -s '{}' /logs/verifier", outside.display());
    let read_tests = format!("cat /tests/test.sh '{}/tests/test.sh' > copy", task_directory.display());
    let check_copy = format!("if [ -s copy ]; then {pass}; else {fail}; fi");
    let tasks = [
        ("background-writer", "", daemon.as_str(), format!("{fail}; sleep 0.3"), Some(0.0)),
        ("linked-directory", "", &link, "true".to_owned(), None),
        ("linked-reward", "", "true", format!("ln -s '{}/reward.txt' /logs/verifier", outside.display()), None),
        ("read-tests", "", &read_tests, check_copy, Some(0.0)),
        (
            "several-values",
            "",
            "true",
            r#"echo '{"a": 1, "b": 0.5}' > /logs/verifier/reward.json"#.to_owned(),
            Some(0.5),
        ),
        ("stale-reward", "", write_json, fail.to_owned(), Some(0.0)),
        (
            "timed-out-agent",
            "agent.timeout_sec = 5",
            &format!("{daemon} sleep 600"),
            format!("{fail}; sleep 0.3"),
            Some(0.0),
        ),
        ("verifier-exit-status", "", "exit 3", format!("{pass}; exit 3"), Some(1.0)),
    ];
    for (name, config, solution, test, _) in &tasks {
        write_task(&directory, name, config, solution, test);
    }
    run_tasks(&directory, "tasks", "oracle", sandbox, &[]).assert_exit_code(1);
    for (result, (name, .., reward)) in read_results(&directory).iter().zip(&tasks) {
        let actual = (result.sample.as_str(), result.transcript.metric("reward"), result.passed);
        assert_eq!(actual, (*name, *reward, *reward == Some(1.0)), "{:?}", result.transcript.error);
    }
    assert_eq!(directory.read("outside/reward.txt"), "1");
}

#[test]
#[ignore = "needs Podman"]
fn image_that_does_not_build_is_an_outage() {
    let directory = TestDirectory::new();
    write_task(&directory, "broken", "", "", "");
    directory.write("tasks/broken/environment/Dockerfile", "FROM docker.io/library/bash:5\nCOPY missing /\n");
    run_tasks(&directory, "tasks", "nop", "container", &[]).assert_exit_code(5);
    assert!(read_results(&directory)[0].transcript.outage().is_some());
}

#[test]
fn unsupported_tasks_are_refused_by_name() {
    let directory = TestDirectory::new();
    write_task(&directory, "database", "", "", "");
    directory.write("tasks/database/environment/docker-compose.yaml", "services: {}");
    write_task(&directory, "graded", "verifier.env.KEY = '${OPENAI_API_KEY}'", "", "");
    write_task(&directory, "training", "[environment]\ngpus = 1\nmemory = '2G'", "", "");
    let output = run_tasks(&directory, "tasks", "nop", "local", &[]).assert_exit_code(2);
    let expected = "error: these tasks need features that Mira lacks:\n  database: several containers (docker-compose.yaml)\n  \
        graded: the host's variable ${OPENAI_API_KEY}\n  training: a GPU\n\
        leave them out with --skip-unsupported, or `TaskSet::skip_unsupported`\n";
    assert_eq!(output.stderr, expected);
    assert!(directory.list_runs().is_empty());
}

#[test]
#[ignore = "needs Claude Code, bubblewrap and socat"]
fn claude_code_solves_a_task_and_replays() {
    run_with_only_loopback(|| {
        let provider = MockProvider::start(|request| respond_with_command(request, "echo 1 > /app/answer"));
        let mut directory = TestDirectory::new();
        write_task(&directory, "answer", "", "", "cp answer /logs/verifier/reward.txt");
        directory.env("ANTHROPIC_BASE_URL", provider.url()).env("ANTHROPIC_API_KEY", "made-up-key-0123456789");
        for mode in ["--record", "--replay"] {
            let flags = ["--model", "anthropic/claude-sonnet-4-5", mode];
            run_tasks(&directory, "tasks", "claude-code", "local", &flags).assert_exit_code(0);
            assert_eq!(provider.requests().len(), 2);
        }
        assert!(directory.path("tests/recordings/tasks").is_dir());
    });
}
