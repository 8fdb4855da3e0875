//! Measures the cost of a task's sandbox, on tasks in Harbor's format that do almost nothing.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::builds::BuildCache;
use crate::measure::{Benchmark, Measurement};

const SOLUTION: &str = "#!/bin/sh\necho 1 > answer\n";
const VERIFIER: &str = "#!/bin/sh\ncp answer \"${REWARD_DIRECTORY:-/logs/verifier}/reward.txt\"\n";

pub fn benchmark_tasks(builds: &BuildCache) -> Vec<Benchmark> {
    let create_runner = |count: usize, sandbox: &'static str, jobs: &'static str| {
        let host = builds.build_host();
        move |directory: &Path| {
            write_tasks(directory, count);
            let mut command = Command::new(&host);
            command.args(["run", "--tasks", "tasks", "--agent", "oracle", "--sandbox", sandbox, "-j", jobs]);
            Measurement::measure_command(command.current_dir(directory), directory, &format!("{count} passed"))
        }
    };
    let run_without_sandbox = |directory: &Path| {
        write_tasks(directory, 100);
        let script =
            "for task in tasks/*; do (cd $task; sh solution/solve.sh; REWARD_DIRECTORY=. sh tests/test.sh); done
            echo $(cat tasks/*/reward.txt | grep -c 1) passed";
        Measurement::measure_command(
            Command::new("sh").args(["-c", script]).current_dir(directory),
            directory,
            "100 passed",
        )
    };
    let harbor = builds.find_peers_python().map(|python| python.with_file_name("harbor")).filter(|path| path.exists());
    let harbor = harbor.map(|harbor| {
        move |directory: &Path| {
            write_tasks(directory, 20);
            let mut command = Command::new(&harbor);
            command.args(["run", "-p", "tasks", "-a", "oracle", "-e", "podman", "-n", "8"]).current_dir(directory);
            let path = format!("{}:{}", harbor.with_file_name("").display(), std::env::var("PATH").unwrap_or_default());
            command.env("PATH", path).env("HARBOR_TELEMETRY", "0").env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
            Measurement::measure_command(&command, directory, "20/20 Mean: 1.000")
        }
    });
    vec![
        Benchmark::new("100 trivial tasks in the local sandbox, -j 1")
            .with_candidate("ours", create_runner(100, "local", "1"))
            .with_candidate("their scripts with no sandbox", run_without_sandbox),
        Benchmark::new("20 trivial tasks in containers, -j 8")
            .with_candidate("ours", create_runner(20, "container", "8"))
            .with_peer("Harbor", harbor),
    ]
}

fn write_tasks(directory: &Path, count: usize) {
    let files = [
        ("task.toml", "schema_version = \"1.4\"\n"),
        ("instruction.md", "Write 1 to the file `answer`.\n"),
        ("environment/Dockerfile", "FROM docker.io/library/bash:5\nWORKDIR /app\n"),
        ("solution/solve.sh", SOLUTION),
        ("tests/test.sh", VERIFIER),
    ];
    for (index, (name, content)) in (0..count).flat_map(|index| files.map(|file| (index, file))) {
        let path = directory.join(format!("tasks/task-{index}/{name}"));
        fs::create_dir_all(path.parent().expect("the path has a directory"))
            .expect("the scratch directory is writable");
        fs::write(path, content).expect("the scratch directory is writable");
    }
}
