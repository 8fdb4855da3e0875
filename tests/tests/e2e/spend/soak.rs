//! Multi-call agents under seeded kills, interrupts, crashes, outages and rate limits.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use super::*;
use crate::support::{HOST_BINARY, build_study_command, send_signal};

const SAMPLE_COUNT: usize = 24;
const TURN_COUNT: usize = 10;
const CONCURRENCY: usize = 8;
/// The provider disrupts the run at one of every so many billed calls.
const CALLS_PER_DISRUPTION: usize = 40;
const RESUME_ARGS: &[&str] = &["--resume", "latest"];

#[derive(Default)]
struct ProviderLog {
    host_pid: u32,
    /// The sample and the turn index of each billed call.
    billed_calls: Vec<(String, usize)>,
    disruption_count: usize,
}

fn start_disruptive_provider(seed: u64, log: Arc<Mutex<ProviderLog>>) -> MockProvider {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    MockProvider::start(move |request| {
        let mut log = log.lock().unwrap();
        match random.lock().unwrap().u32(..40) {
            0..4 => return build_error_response(429, "rate_limit_exceeded").header("retry-after-ms", "5"),
            4 => return build_error_response(503, "server_error"),
            _ => {}
        }
        let sample = request.body["messages"][0]["content"].as_str().unwrap().to_owned();
        log.billed_calls.push((sample, get_turn_index(request)));
        if log.billed_calls.len().is_multiple_of(CALLS_PER_DISRUPTION) {
            let (host_pid, study_pid) = (log.host_pid, &request.headers["x-study-pid"]);
            match (seed as usize + log.disruption_count) % 3 {
                0 => send_signal("INT", host_pid),
                1 => send_signal("KILL", study_pid),
                _ => send_signal("KILL", format!("{host_pid} {study_pid}")),
            };
            log.disruption_count += 1;
        }
        drop(log);
        respond_slowly(request)
    })
}

/// Runs the host, which the provider may disrupt, and returns its exit code.
fn run_host(directory: &TestDirectory, log: &Mutex<ProviderLog>, concurrency: usize, args: &[&str]) -> Option<i32> {
    let mut command = directory.build_command(HOST_BINARY);
    command.args(["run", "--study-cmd", &build_study_command("spend::agent"), "-j", &concurrency.to_string()]);
    // A trial fails if it is in flight when its isolated process is killed, which a gate of 0 tolerates.
    command.args(["--min-pass-rate", "0"]).args(args).stdout(Stdio::null()).stderr(Stdio::null());
    let mut host = {
        let mut log = log.lock().unwrap();
        let host = command.spawn().unwrap();
        log.host_pid = host.id();
        host
    };
    host.wait().unwrap().code()
}

#[test]
fn cap_holds_across_disruptions_at_any_concurrency() {
    const CAPPED_CALL_COUNT: usize = 130;
    for (seed, concurrency) in (0..).zip([1, 64, 256]) {
        let log = Arc::new(Mutex::new(ProviderLog::default()));
        let provider = start_disruptive_provider(seed, log.clone());
        let directory = create_directory(&provider, 300, TURN_COUNT);
        run_host(&directory, &log, concurrency, &["--max-cost", "13"]);
        // Each of the three disruptions ends at most one invocation, and a reached cap must stay reached.
        let exit_codes: Vec<_> = (0..4).map(|_| run_host(&directory, &log, concurrency, RESUME_ARGS)).collect();
        assert_eq!(exit_codes.last(), Some(&Some(5)), "-j {concurrency}");
        let (billed_count, reported_count) = (log.lock().unwrap().billed_calls.len(), read_paid_call_count(&directory));
        assert!(
            CALLS_PER_DISRUPTION < billed_count
                && billed_count <= reported_count
                && reported_count == CAPPED_CALL_COUNT,
            "-j {concurrency}: {billed_count} billed, {reported_count} reported"
        );
    }
}

#[test]
fn spend_equals_the_bill_and_only_calls_in_flight_are_repeated() {
    for seed in 0..3 {
        let log = Arc::new(Mutex::new(ProviderLog::default()));
        let provider = start_disruptive_provider(seed, log.clone());
        let directory = create_directory(&provider, SAMPLE_COUNT, TURN_COUNT);
        for invocation in 0.. {
            assert!(invocation < 30, "seed {seed} does not finish");
            if run_host(&directory, &log, CONCURRENCY, if invocation > 0 { RESUME_ARGS } else { &[] }) == Some(0) {
                break;
            }
        }

        let log = log.lock().unwrap();
        let mut latest_turns = HashMap::new();
        for (sample, turn_index) in &log.billed_calls {
            let previous = latest_turns.insert(sample, *turn_index).unwrap_or(0);
            assert!(*turn_index >= previous, "seed {seed}: {sample} paid for turn {turn_index} after turn {previous}");
        }
        let (billed_count, in_flight_bound) = (log.billed_calls.len(), log.disruption_count * CONCURRENCY);
        assert!(
            log.disruption_count >= 3 && billed_count <= SAMPLE_COUNT * TURN_COUNT + in_flight_bound,
            "seed {seed}"
        );
        // A call that was sent may not have reached the provider, so the estimate can only be too high.
        let reported_count = read_paid_call_count(&directory);
        assert!(
            (billed_count..=billed_count + in_flight_bound).contains(&reported_count),
            "seed {seed}: {reported_count} of {billed_count}"
        );
        let [passed_count, failed_count, _] = read_verdict_counts(&directory);
        assert!(passed_count + failed_count == SAMPLE_COUNT as u64 && failed_count <= 2, "seed {seed}");
    }
}
