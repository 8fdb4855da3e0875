//! Tests of the ledger through several handles to one file, as in a run with several processes.

use super::*;

fn create_handles<const N: usize>() -> (TempDir, [Ledger; N]) {
    let directory = tempfile::tempdir().unwrap();
    let handles = std::array::from_fn(|_| Ledger::new(Some(directory.path().join("journal"))));
    (directory, handles)
}

fn plan_call(trial: &str) -> PlannedCall {
    PlannedCall { trial: trial.to_owned(), model: "small".to_owned(), input_cost_usd: 0.125, max_cost_usd: 0.0 }
}

fn bill_call(ledger: &mut Ledger, trial: &str, cost_usd: f64) {
    let id = ledger.reserve(&plan_call(trial), None).unwrap().unwrap();
    ledger.settle(id, Charge::Billed { cost_usd });
}

#[test]
fn cap_holds_within_ten_percent_or_one_call_at_any_concurrency() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (_directory, mut handles) = create_handles::<3>();
        let (cap_usd, concurrency) = (1.0 + random.f64() * 19.0, random.usize(1..=256));
        let (mut in_flight, mut billed_usd, mut largest_usd, mut peak_count) = (Vec::new(), 0.0, 0.0_f64, 0);
        loop {
            let index = random.usize(..handles.len());
            let reserved =
                (in_flight.len() < concurrency).then(|| handles[index].reserve(&plan_call("t"), Some(cap_usd)));
            match reserved {
                Some(Ok(Some(id))) => in_flight.push((index, id)),
                Some(Err(_)) if in_flight.is_empty() => break,
                _ => {
                    let (index, id) = in_flight.swap_remove(random.usize(..in_flight.len()));
                    let cost_usd = 0.02 + random.f64() * 0.2;
                    (billed_usd, largest_usd) = (billed_usd + cost_usd, largest_usd.max(cost_usd));
                    handles[index].settle(id, Charge::Billed { cost_usd });
                }
            }
            peak_count = peak_count.max(in_flight.len());
        }
        assert!((cap_usd..=cap_usd + largest_usd.max(cap_usd / 10.0)).contains(&billed_usd), "seed {seed}");
        assert_eq!(handles[0].read_state().get_spent_usd(), billed_usd, "seed {seed}");
        assert!(peak_count > 1 || concurrency == 1, "seed {seed} ran serially");
    }
}

#[test]
fn abandoned_call_is_estimated_only_after_its_process_has_ended() {
    let (_directory, [mut study, mut host]) = create_handles();
    bill_call(&mut study, "t", 0.5);
    study.reserve(&plan_call("t"), None).unwrap().unwrap();
    host.settle_abandoned_calls();
    assert_eq!((host.state.get_spent_usd(), host.state.estimate_total_usd()), (0.5, 1.0));
    drop(study);
    assert_eq!(host.end_attempt("t", 0.0, true), 1.0);
}

#[test]
fn reused_and_reported_costs_are_each_counted_once() {
    let (_directory, [mut study, mut host]) = create_handles();
    bill_call(&mut study, "t", 0.5);
    assert_eq!(host.end_attempt("t", 0.5, false), 0.5);
    study.record_reuse("t", 0.5);
    bill_call(&mut study, "t", 0.25);
    // The subject also reports $1 that did not pass through the endpoint.
    assert_eq!(host.end_attempt("t", 1.75, true), 1.75);
    study.record_reuse("t", 0.5);
    assert_eq!(host.end_attempt("t", 0.5, true), 0.0);
    assert_eq!(study.read_state().get_spent_usd(), 1.75);
}

#[test]
fn unknown_cost_blocks_a_capped_run_until_it_is_resumed() {
    let (_directory, [mut study, mut host]) = create_handles();
    let id = study.reserve(&plan_call("t"), Some(5.0)).unwrap().unwrap();
    study.settle(id, Charge::Unknown { target: "model".to_owned() });
    assert_eq!(host.read_state().check_cap(5.0), Err(CapError::UnknownCost("model".to_owned())));
    drop(study);
    assert_eq!(host.record_resume(2.0), 2.0);
    assert_eq!(host.read_state().check_cap(5.0), Ok(3.0));
}

#[test]
fn torn_line_loses_no_later_entry() {
    let (directory, [mut first, mut second]) = create_handles();
    bill_call(&mut first, "t", 0.5);
    let mut file = File::options().append(true).open(directory.path().join("journal").join(LEDGER_FILE)).unwrap();
    file.write_all(br#"{"event":"set"#).unwrap();
    bill_call(&mut second, "t", 0.25);
    assert_eq!(first.read_state().get_spent_usd(), 0.75);
}

#[test]
fn cap_holds_in_memory_if_the_file_cannot_be_created() {
    let (directory, [mut ledger]) = create_handles();
    fs::write(directory.path().join("journal"), "a file in place of the directory").unwrap();
    bill_call(&mut ledger, "t", 1.0);
    assert_eq!(ledger.reserve(&plan_call("t"), Some(1.0)).unwrap_err(), CapError::Exhausted(1.0));
}
