//! Measures the viewer in Chromium with `tests/browser/measure.js`.

use std::path::Path;
use std::process::Command;

use super::execution::WorkloadConfig;
use crate::builds::{BuildCache, get_repository_root};
use crate::measure::{Benchmark, Measurement};

pub fn benchmark_page_load(builds: &BuildCache) -> Vec<Benchmark> {
    let pages = [
        ("10,000 plain cases", WorkloadConfig::new(10_000, "plain")),
        ("1,000 transcripts of 200 kB", WorkloadConfig::new(1_000, "long")),
    ];
    let benchmark = Benchmark::new("the viewer, until it is usable");
    vec![pages.into_iter().fold(benchmark, |benchmark, (name, config)| {
        let run = config.create_our_runner(builds);
        benchmark.with_candidate(name, move |dir: &Path| {
            run(dir);
            let page = mira::store::RunDirectory::list_runs(&dir.join("results"))[0].path().join("report.html");
            let script = get_repository_root().join("tests/browser/measure.js");
            let output =
                Measurement::measure_command(Command::new("node").arg(script).arg(page), dir, "usable_ms").output;
            let metrics: serde_json::Value = serde_json::from_str(&output).expect("the script prints JSON");
            let note = format!("slowest search {} ms; {} MB", metrics["search_ms"], metrics["megabytes"]);
            Measurement {
                note,
                ..Measurement::from_seconds(metrics["usable_ms"].as_f64().unwrap_or(f64::NAN) / 1_000.0)
            }
        })
    })]
}
