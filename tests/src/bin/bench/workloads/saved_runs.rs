//! Measures the commands that read a saved run of 100,000 cases.

use std::path::Path;

use super::execution::WorkloadConfig;
use crate::builds::{BuildCache, Library};
use crate::measure::{Benchmark, Measurement};
use crate::scratch;

pub fn benchmark_commands(builds: &BuildCache) -> Vec<Benchmark> {
    let config = WorkloadConfig::new(100_000, "plain");
    let (host, run) = (builds.build_host(), config.build_run_args(builds, Library::Ours, "release"));
    let project = scratch::create_directory();
    let save = |flags: &[&str]| {
        let before = mira::store::RunDirectory::list_runs(&project.join("results"));
        Measurement::measure_command(
            config.create_command(&host, &project).args(&run).args(flags),
            &project,
            " passed",
        );
        let mut after = mira::store::RunDirectory::list_runs(&project.join("results")).into_iter();
        after
            .find(|run_directory| !before.contains(run_directory))
            .expect("a run was saved")
            .path()
            .display()
            .to_string()
    };
    let (first_run, second_run) = (save(&[]), save(&[]));
    let partitions = [save(&["--partition", "1/2"]), save(&["--partition", "2/2"])];

    let passed = config.format_expected_output();
    let commands: [(&str, &[&str], &str); 6] = [
        ("`report --format json`", &["report", &first_run, "--out", "report.json"], &passed),
        ("`compare`", &["compare", &first_run, &second_run], "bench"),
        ("`score`", &["score", &first_run], &passed),
        ("`merge` of two halves", &["merge", &partitions[0], &partitions[1]], &passed),
        ("`--resume`", &["run", "--resume", &first_run], &passed),
        ("`show`", &["show", &first_run, "bench/s77777@sim"], "s77777"),
    ];
    let benchmark = Benchmark::new("a saved run of 100,000 cases")
        .with_candidate("the run itself", config.create_our_runner(builds));
    vec![commands.into_iter().fold(benchmark, |benchmark, (name, args, expected)| {
        let args: Vec<_> = args.iter().map(|arg| arg.to_string()).collect();
        let (host, project, expected) = (host.clone(), project.clone(), expected.to_owned());
        benchmark.with_candidate(name, move |dir: &Path| {
            Measurement::measure_command(config.create_command(&host, &project).args(&args), dir, &expected)
        })
    })]
}
