//! Benchmark study. The same source is built against our library and against the original Mira's.
//!
//! `SUBJECT` selects the subject, and `CASES` is the case count.

#[cfg(feature = "ours")]
mod unusual;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use mira::scorer::{contains, succeeded};
use mira::trajectory::{Agent, Step, StepSource, Trajectory};
use mira::{CliSubject, Dataset, Eval, Sample, Transcript, eval, subject_fn};

const LATENCY: Duration = Duration::from_millis(200);

#[eval]
fn bench() -> Eval {
    #[cfg(feature = "ours")]
    if let Ok(scorer) = std::env::var("SCORER") {
        return unusual::build_megabyte_eval(&scorer);
    }
    let dataset = match std::env::var("DATASET") {
        Ok(path) => Dataset::jsonl(path).unwrap(),
        Err(_) => (0..get_setting("CASES", 1.0) as usize)
            .map(|n| Sample::new(format!("s{n}"), "What is six times seven?"))
            .collect::<Vec<_>>()
            .into(),
    };
    let eval = Eval::new("bench").dataset(dataset).scorer(succeeded()).scorer(contains("42"));
    let subject = std::env::var("SUBJECT").unwrap_or_default();
    let eval = match subject.as_str() {
        "sleeping" => eval.subject(subject_fn(|_, _| respond_after_latency())),
        "blocking" => eval.subject(subject_fn(|_, _| async {
            std::thread::sleep(LATENCY);
            Transcript::response("42")
        })),
        "limited" => eval.subject(subject_fn(|_, _| call_rate_limited_provider())),
        "long" => eval.subject(subject_fn(|_, _| async { build_long_transcript() })),
        "command" => eval.subject(CliSubject::new("sh").arg("-c").arg("echo 42")),
        _ => eval.subject(subject_fn(|_, _| async { Transcript::response("42") })),
    };
    #[cfg(feature = "ours")]
    let eval = unusual::configure_eval(eval, &subject);
    eval.build()
}

fn get_setting(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

async fn respond_after_latency() -> Transcript {
    tokio::time::sleep(LATENCY).await;
    Transcript::response("42")
}

/// Simulates a provider with a token bucket (`RATE` calls per second, burst size `RATE`) and a concurrency limit of
/// `IN_FLIGHT` calls.
async fn call_rate_limited_provider() -> Transcript {
    static STATE: Mutex<(f64, Option<Instant>, f64)> = Mutex::new((f64::INFINITY, None, 0.0));
    eprintln!("call");
    {
        let (tokens, last_refill, in_flight) = &mut *STATE.lock().unwrap();
        let (rate, now) = (get_setting("RATE", 1e9), Instant::now());
        *tokens = (*tokens + last_refill.replace(now).map_or(0.0, |previous| (now - previous).as_secs_f64()) * rate)
            .min(rate);
        if *tokens < 1.0 || *in_flight >= get_setting("IN_FLIGHT", 1e9) {
            #[cfg(feature = "ours")]
            if std::env::var_os("RETRY_AFTER").is_some() {
                return Transcript::rate_limited(Duration::from_secs(1));
            }
            return Transcript::infra_error("429 Too Many Requests");
        }
        *tokens -= 1.0;
        *in_flight += 1.0;
    }
    let transcript = respond_after_latency().await;
    STATE.lock().unwrap().2 -= 1.0;
    transcript
}

/// Returns a transcript of 200 kB with 100 steps.
fn build_long_transcript() -> Transcript {
    let mut trajectory = Trajectory::new(Agent::new("bench", "1"));
    let text = "The agent read the file \"src/main.rs\", thought about it for a while, and found 42.\n".repeat(24);
    trajectory.steps = (1..=100).map(|id| Step::new(id, StepSource::Agent, text.clone())).collect();
    Transcript::from_trajectory(trajectory)
}

#[cfg(feature = "ours")]
mira_harness::main!();

#[cfg(not(feature = "ours"))]
#[tokio::main]
async fn main() -> std::io::Result<()> {
    mira::Study::registered().serve().await
}
