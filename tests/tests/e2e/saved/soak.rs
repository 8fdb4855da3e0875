//! Soak test that kills the host or the study at seeded random times. `MIRA_SOAK_KILLS` sets the kill count.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;

use super::*;
use crate::support::STUDY_BINARY;

const CASE_COUNT: usize = 1_000;
const MAX_IN_FLIGHT: usize = 8;
const DEFAULT_KILL_COUNT: usize = 12;

#[derive(Debug, Default)]
struct KillCounts {
    host: usize,
    study: usize,
}

impl KillCounts {
    fn total(&self) -> usize {
        self.host + self.study
    }
}

#[test]
fn killed_and_resumed_run_matches_uninterrupted_run() {
    let target_kill_count = std::env::var("MIRA_SOAK_KILLS").map_or(DEFAULT_KILL_COUNT, |kills| kills.parse().unwrap());
    let uninterrupted = create_directory_with_row_count(CASE_COUNT);
    uninterrupted.run_fixtures(ROWS_FIXTURE, &["-q"]).assert_exit_code(1);
    let (mut summary, cases) =
        (read_latest_meta(&uninterrupted)["summary"].take(), uninterrupted.read_latest_report()["cases"].take());
    let uninterrupted_spend = summary["spend_usd"].take().as_f64().unwrap();

    let (mut kills, mut runs, mut repeats) = (KillCounts::default(), 0, 0);
    while kills.total() < target_kill_count {
        runs += 1;
        let (directory, before) = (create_directory_with_row_count(CASE_COUNT), kills.total());
        let call_counts_at_save = run_to_completion(&directory, &mut Rng::with_seed(runs), &mut kills);
        let mut resumed_summary = read_latest_meta(&directory)["summary"].take();
        let spend = resumed_summary["spend_usd"].take().as_f64().unwrap();
        assert_eq!((directory.list_runs().len(), &resumed_summary), (1, &summary), "seed {runs}");
        assert!(directory.read_latest_report()["cases"] == cases, "seed {runs}: the results differ");

        let counts = count_calls_by_sample(&directory);
        assert!(
            call_counts_at_save.iter().all(|(sample, count_at_save)| counts[sample] == *count_at_save),
            "seed {runs}: a saved case ran again"
        );
        let repeated = read_calls(&directory).len() - CASE_COUNT;
        assert!(repeated <= (kills.total() - before) * MAX_IN_FLIGHT, "seed {runs}: {repeated} calls were repeated");
        // Spend includes the repeated calls whose cost was reported before the kill.
        let max_spend = uninterrupted_spend * (CASE_COUNT + repeated) as f64 / CASE_COUNT as f64;
        assert!((uninterrupted_spend..=max_spend + 1e-9).contains(&spend), "seed {runs}: spend_usd is {spend}");
        repeats += repeated;
    }
    println!("{kills:?} in {runs} runs, and {repeats} repeated calls");
}

/// Kills and resumes a run until it completes. Returns each sample's call count when its result first appeared on disk.
fn run_to_completion(directory: &TestDirectory, random: &mut Rng, kills: &mut KillCounts) -> HashMap<String, usize> {
    let study = format!(r#"sh -c 'echo $$ >> study.pid; exec "$0" {ROWS_FIXTURE}' '{STUDY_BINARY}'"#);
    let mut call_counts_at_save = HashMap::new();
    loop {
        directory.write("study.pid", "");
        let args = if directory.list_runs().is_empty() { ["--study-cmd", &study] } else { ["--resume", "latest"] };
        let mut host = BackgroundRun::start(directory, &args);
        // Kill the study at most once per host: a case killed again in isolation is correctly reported as failed.
        if random.bool()
            && wait_for_random_point(directory, &mut host, random)
            && let Some(pid) = directory.read("study.pid").lines().next()
        {
            kills.study += usize::from(send_signal("KILL", pid));
        }
        if wait_for_random_point(directory, &mut host, random) {
            host.0.kill().unwrap();
        }
        let code = host.0.wait().unwrap().code();
        kills.host += usize::from(code.is_none());

        let (saved, counts) = (read_saved_samples(directory), count_calls_by_sample(directory));
        for sample in saved {
            let count = counts[&sample];
            call_counts_at_save.entry(sample).or_insert(count);
        }
        match code {
            Some(1) => return call_counts_at_save,
            // The host was killed, or its study was killed during startup.
            None | Some(3) => {}
            Some(code) => panic!("exit {code}: {}", directory.read("stderr.log")),
        }
    }
}

/// Waits for a random point at the start, middle or end of the run. Returns false if the host has exited by then.
fn wait_for_random_point(directory: &TestDirectory, host: &mut BackgroundRun, random: &mut Rng) -> bool {
    let additional_calls = if random.u8(..3) == 0 { 0 } else { random.usize(..CASE_COUNT / 3) };
    let target_call_count = (read_calls(directory).len() + additional_calls).min(CASE_COUNT);
    wait_until(|| host.has_exited() || read_calls(directory).len() >= target_call_count);
    let max_delay_ms = if target_call_count == CASE_COUNT { 1_000 } else { 100 };
    std::thread::sleep(Duration::from_micros(random.u64(..max_delay_ms * 1_000)));
    !host.has_exited()
}

fn count_calls_by_sample(directory: &TestDirectory) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    read_calls(directory).into_iter().for_each(|sample| *counts.entry(sample).or_default() += 1);
    counts
}

/// Returns the samples that have a result. Panics on a partially written file or a result without its transcript.
fn read_saved_samples(directory: &TestDirectory) -> Vec<String> {
    let Some(run) = directory.list_runs().pop() else { return Vec::new() };
    if run.join("report.json").exists() {
        assert_eq!(directory.read_latest_report()["summary"], read_latest_meta(directory)["summary"]);
    }
    if run.join("report.html").exists() {
        assert!(directory.read(run.join("report.html")).trim_end().ends_with("</html>"));
    }
    let done = list_case_directories(&run).into_iter().filter(|case| case.join("result.json").exists());
    done.map(|case| {
        let sample = directory.read_json(case.join("result.json"))["sample"].take();
        assert_eq!(directory.read_json(case.join("transcript.json"))["files"]["notes.txt"], sample);
        sample.as_str().unwrap().to_owned()
    })
    .collect()
}
