//! Measures and compares the candidates of a benchmark.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::{scratch, usage_wrapper};

#[derive(Clone, Default)]
pub struct Measurement {
    pub seconds: f64,
    /// Peak resident set size of the largest single process.
    pub peak_mb: Option<u64>,
    /// Combined stdout and stderr.
    pub output: String,
    pub note: String,
}

impl Measurement {
    /// Runs `command` to completion. Panics unless its output contains `expected`, so that a failed run is never
    /// reported as a fast one.
    pub fn measure_command(command: &Command, dir: &Path, expected: &str) -> Self {
        let (log, usage_path) = (dir.join("output.log"), dir.join("reading.json"));
        let file = File::create(&log).expect("the scratch directory is writable");
        let mut wrapper = usage_wrapper::wrap_command(command, &usage_path);
        wrapper.stdin(Stdio::null()).stdout(file.try_clone().expect("the file handle can be cloned")).stderr(file);
        wrapper.status().expect("the wrapper process starts");
        let output = fs::read_to_string(log).expect("the output is UTF-8");
        let tail = || output.lines().rev().take(20).collect::<Vec<_>>().join("\n");
        assert!(
            output.contains(expected),
            "{command:?} did not print {expected:?}; last output lines, in reverse order:\n{}",
            tail()
        );
        let (seconds, peak_bytes) = usage_wrapper::read_usage(&usage_path).expect("the command ran");
        Self { seconds, peak_mb: Some(peak_bytes / 1_000_000), output, note: String::new() }
    }

    /// Measures a closure in this process.
    pub fn measure_closure(work: impl FnOnce()) -> Self {
        let started = Instant::now();
        work();
        Self::from_seconds(started.elapsed().as_secs_f64())
    }

    /// Returns a measurement with a computed duration, such as a theoretical lower bound.
    pub fn from_seconds(seconds: f64) -> Self {
        Self { seconds, ..Self::default() }
    }

    /// Combines this measurement with `next`: sums the durations and keeps the higher peak memory.
    pub fn combine_with(self, next: Self) -> Self {
        Self { seconds: self.seconds + next.seconds, peak_mb: self.peak_mb.max(next.peak_mb), ..next }
    }
}

type MeasureFn = Box<dyn Fn(&Path) -> Measurement>;

/// The candidates compared on one workload. The first is Mira, the baseline for the ratios.
pub struct Benchmark {
    title: String,
    candidates: Vec<(String, MeasureFn, bool)>,
}

impl Benchmark {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), candidates: Vec::new() }
    }

    /// Adds a candidate. Each run of it receives an empty directory.
    pub fn with_candidate(mut self, name: &str, measure: impl Fn(&Path) -> Measurement + 'static) -> Self {
        self.candidates.push((name.to_owned(), Box::new(measure), false));
        self
    }

    /// Adds a peer as a candidate, unless it is `None` (not installed).
    pub fn with_peer(self, name: &str, measure: Option<impl Fn(&Path) -> Measurement + 'static>) -> Self {
        match measure {
            Some(measure) => self.with_candidate(name, measure),
            None => self,
        }
    }

    pub fn run(mut self, number: u32, rounds: usize) {
        /// A candidate that takes longer than this many seconds is not run again.
        const MAX_REPEATED_SECONDS: f64 = 20.0;
        let mut measurements = vec![Vec::new(); self.candidates.len()];
        for _ in 0..rounds {
            for (index, (_, measure, is_finished)) in
                self.candidates.iter_mut().enumerate().filter(|(_, (.., is_finished))| !is_finished)
            {
                let _ = Command::new("sync").status();
                let measurement = Measurement { output: String::new(), ..measure(&scratch::create_directory()) };
                *is_finished = measurement.seconds > MAX_REPEATED_SECONDS;
                measurements[index].push(measurement);
            }
        }
        measurements.iter_mut().for_each(|runs| runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds)));
        let medians: Vec<_> = measurements.iter().map(|runs| &runs[runs.len() / 2]).collect();
        for (index, ((name, ..), median)) in self.candidates.iter().zip(&medians).enumerate() {
            let title = if index == 0 { format!("{number}. {}", self.title) } else { String::new() };
            let (seconds, peak) = (median.seconds, median.peak_mb.map_or(String::new(), |peak| peak.to_string()));
            println!(
                "| {title} | {name} | {seconds:.3} | {:.2} | {peak} | {} |",
                seconds / medians[0].seconds,
                median.note
            );
        }
    }
}
