//! Evals that inject faults into some cases while the other cases succeed.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use mira::scorer::async_scorer;
use mira::{Eval, EvalBuilder, Sample, Target, Transcript, eval, subject_fn};

use crate::verdicts::{create_dataset, create_echo_eval};

/// Returns an eval of 20 cases that each sleep for 20 ms. Case `s7` calls `inject_fault` first.
fn create_fault_eval(name: &str, inject_fault: fn()) -> EvalBuilder {
    create_echo_eval(name).dataset(create_dataset(20, 0)).subject(subject_fn(move |sample, _| async move {
        if sample.id == "s7" {
            inject_fault();
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
        Transcript::response("yes")
    }))
}

#[eval]
fn noisy() -> Eval {
    print!("loading");
    create_fault_eval("noisy", || {
        print!("x");
        std::io::Write::flush(&mut std::io::stdout()).unwrap();
        assert_eq!(std::io::stdin().read(&mut [0; 64]).unwrap(), 0);
    })
    .build()
}

#[eval]
fn panics() -> Eval {
    create_fault_eval("panics", || panic!("lost the plot")).build()
}

#[eval]
fn exits() -> Eval {
    create_fault_eval("exits", || std::process::exit(0)).build()
}

#[eval]
fn slow_to_load() -> Eval {
    std::thread::sleep(Duration::from_millis(1_500));
    create_fault_eval("slow_to_load", || std::process::exit(0)).build()
}

#[eval]
fn aborts() -> Eval {
    create_fault_eval("aborts", || std::process::abort()).build()
}

#[eval]
fn blocks() -> Eval {
    create_fault_eval("blocks", || std::thread::sleep(Duration::MAX)).build()
}

#[eval]
fn own_timeout() -> Eval {
    create_fault_eval("own_timeout", || std::thread::sleep(Duration::MAX)).timeout(Duration::from_secs(2)).build()
}

#[eval]
fn queued() -> Eval {
    let subject = subject_fn(|_, _| async {
        tokio::time::sleep(Duration::from_millis(400)).await;
        Transcript::response("yes")
    });
    create_echo_eval("queued").dataset(create_dataset(6, 0)).subject(subject).build()
}

#[eval]
fn silent_judge() -> Eval {
    create_echo_eval("silent_judge")
        .dataset(create_dataset(1, 0))
        .scorer(async_scorer("judge", |_, _| std::future::pending()))
        .build()
}

/// Three fast cases, then one that writes its process id to the file `began` and never completes.
#[eval]
fn endless() -> Eval {
    let subject = subject_fn(|sample, _| async move {
        if sample.id == "s3" {
            std::fs::write("began.tmp", std::process::id().to_string()).unwrap();
            std::fs::rename("began.tmp", "began").unwrap();
            std::future::pending::<()>().await;
        }
        Transcript::response("yes")
    });
    create_echo_eval("endless").dataset(create_dataset(4, 0)).subject(subject).build()
}

/// 100 samples on a healthy provider and on one that always returns the error in `$ERROR`.
#[eval]
fn dead_provider() -> Eval {
    let subject = subject_fn(|_, cx| async move {
        if cx.target.provider == "healthy" {
            return Transcript::response("yes");
        }
        eprintln!("called the dead one");
        Transcript::infra_error(std::env::var("ERROR").unwrap())
    });
    let targets = [Target::new("dead", "dead", "m"), Target::new("healthy", "healthy", "m")];
    create_echo_eval("dead_provider").dataset(create_dataset(100, 0)).targets(targets).subject(subject).build()
}

/// Simulates a provider with a concurrency limit of 3. The metric `in_flight` records the concurrent call count.
#[eval]
fn three_at_once() -> Eval {
    static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
    let subject = subject_fn(|_, _| async {
        let Ok(previous_count) =
            IN_FLIGHT.try_update(Ordering::SeqCst, Ordering::SeqCst, |calls| (calls < 3).then_some(calls + 1))
        else {
            return Transcript::rate_limited(None);
        };
        tokio::time::sleep(Duration::from_millis(30)).await;
        IN_FLIGHT.fetch_sub(1, Ordering::SeqCst);
        Transcript::response("yes").with_metric("in_flight", (previous_count + 1) as f64)
    });
    create_echo_eval("three_at_once").dataset(create_dataset(60, 0)).subject(subject).build()
}

/// Fails because the response contains an API key.
#[eval]
fn key_in_response() -> Eval {
    let subject =
        subject_fn(|_, _| async { Transcript::response(format!("yes {}", std::env::var("MY_API_KEY").unwrap())) });
    create_echo_eval("key_in_response")
        .sample("s", "?")
        .subject(subject)
        .scorer(mira::scorer::not_contains("sk-"))
        .scorer(mira::scorer::scorer("no key", |_, transcript| {
            mira::Score::graded("no key", f64::from(!transcript.final_response.contains("sk-")), 1.0, "")
        }))
        .build()
}

#[eval]
fn leaky() -> Eval {
    let key = || std::env::var("MY_API_KEY").unwrap();
    let subject = subject_fn(move |_, cx| async move {
        println!("printed {}", key());
        cx.log(format!("logged {}", key()));
        let mut transcript = Transcript::response(format!("{} {}", "x".repeat(190), key()));
        transcript.files.insert(key(), key());
        transcript
    });
    let unredacted_scorer = mira::scorer::contains(key());
    create_echo_eval("leaky")
        .add_sample(Sample::new(key(), key()).meta("key", key()))
        .subject(subject)
        .scorer(unredacted_scorer)
        .build()
}

/// Sample ids that need escaping or truncation in case keys and file names.
#[eval]
fn odd_ids() -> Eval {
    let long = ["x".repeat(300), "x".repeat(301), "語".repeat(30), "話".repeat(30)];
    let special =
        ["Abc", "abc", "..", "CON", "a/b", "a@b", "a#1", "a[1]", "a1", "a,b", "a\nb", "\u{1b}[31m"].map(String::from);
    create_echo_eval("odd_ids")
        .dataset(long.into_iter().chain(special).map(|id| Sample::new(id, "yes")).collect::<Vec<_>>())
        .build()
}
