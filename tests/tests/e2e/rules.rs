//! Seeded property tests of keys, selection and verdicts, and tests of the in-process runner.

use std::sync::Arc;
use std::time::Duration;

use mira::LocalExecutor;
use mira::engine::{Engine, Event, Options};
use mira::protocol::{AxisInfo, EvalInfo, SampleInfo, Settings};
use mira::rules::{Gates, Listing, Plan, ResultCollector, Selection};
use mira::scorer::contains;
use mira::{
    Counts, Eval, Exit, RunResult, Runner, Score, Transcript, TrialId, Verdict, blocking_subject_fn, file_name,
};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn arbitrary_score() -> impl Strategy<Value = Score> {
    proptest::sample::select(vec![
        Score::pass("s", ""),
        Score::fail("s", ""),
        Score::na("s", ""),
        Score::outage("s", ""),
    ])
}

fn arbitrary_result() -> impl Strategy<Value = RunResult> {
    let transcripts =
        vec![Transcript::response(""), Transcript::response(""), Transcript::failed(""), Transcript::infra_error("")];
    (vec(arbitrary_score(), 0..4), proptest::sample::select(transcripts), any::<bool>())
        .prop_map(|(scores, transcript, passed)| RunResult { scores, transcript, passed, ..RunResult::default() })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn file_names_are_safe_bounded_and_distinct(ids in btree_set(vec("[aA/@.語\\n]{0,3}|.{200}", 3), 2..8)) {
        let name = |id: &Vec<String>| file_name(&TrialId { eval: id[0].clone(), sample: id[1].clone(), target: id[2].clone(), ..TrialId::default() });
        let names: std::collections::HashSet<_> = ids.iter().map(|id| name(id).to_lowercase()).collect();
        prop_assert_eq!(names.len(), ids.len());
        for name in names {
            prop_assert!(name.len() < 140 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)));
        }
    }

    #[test]
    fn a_selection_keeps_exactly_the_keys_that_match(ids in btree_set("[ab/]{1,3}", 1..8), filter in "[ab/=]{1,2}", prefix in "[ab]?") {
        let eval = EvalInfo {
            name: "e".to_owned(),
            samples: ids.into_iter().map(|id| SampleInfo { id, ..SampleInfo::default() }).collect(),
            axes: vec![AxisInfo { name: "x".to_owned(), values: vec!["a".to_owned(), "c".to_owned()] }],
            ..EvalInfo::default()
        };
        let keys = |selection: Selection| {
            let plan = Plan::new(vec![Listing { study: String::new(), evals: vec![eval.clone()] }], &selection);
            plan.cases.iter().map(|&case| plan.key(case)).collect::<Vec<_>>()
        };
        let mut expected = keys(Selection::default());
        expected.retain(|key| key.contains(&filter) && key.starts_with(&format!("e/{prefix}")));
        prop_assert_eq!(keys(Selection { filters: vec![filter], samples: vec![prefix + "*"], ..Selection::default() }), expected);
    }

    #[test]
    fn trial_passes_only_with_passing_score_and_no_failure(result in arbitrary_result()) {
        let has_passing_score = result.scores.iter().any(|score| score.pass);
        let has_failure = result.transcript.error.is_some() || result.scores.iter().any(|score| score.failed() || score.outage);
        prop_assert_eq!(result.verdict() == Verdict::Pass, has_passing_score && !has_failure);
        prop_assert_eq!(result.causes().is_empty(), result.verdict() == Verdict::Pass);
    }

    #[test]
    fn a_case_is_decided_only_when_its_na_trials_could_not_change_it(passed in 0..4usize, failed in 0..4usize, na in 0..4usize, needed in 1..6usize) {
        prop_assume!(needed <= passed + failed + na);
        let expected = if passed >= needed { Verdict::Pass } else if passed + na < needed { Verdict::Fail } else { Verdict::Na };
        prop_assert_eq!(Counts { passed, failed, na, skipped: 0 }.case_verdict(Some(needed)), expected);
    }

    #[test]
    fn outcome_is_independent_of_result_order(results in vec(arbitrary_result(), 1..12), seed: u64) {
        let named = results.into_iter().enumerate().map(|(n, result)| RunResult { sample: (n / 3).to_string(), trial: n % 3, trials: 3, ..result });
        let mut results: Vec<_> = named.collect();
        let judge = |results: &[RunResult]| {
            let mut collector = ResultCollector::default();
            results.iter().for_each(|result| _ = collector.add_result(result, ""));
            format!("{:?}", collector.into_outcome(&Gates::default(), Vec::new()))
        };
        let in_order = judge(&results);
        fastrand::Rng::with_seed(seed).shuffle(&mut results);
        prop_assert_eq!(judge(&results), in_order);
    }
}

fn build_sleeping_eval() -> Eval {
    let subject = blocking_subject_fn(|sample, _| {
        std::thread::sleep(Duration::from_secs(sample.prompt().parse().unwrap()));
        Transcript::response("42")
    });
    let eval = Eval::new("sleepy").sample("quick", "0").sample("stuck", "600").sample("broken", "soon");
    eval.subject(subject).scorer(contains("42")).timeout(Duration::from_secs(2)).build()
}

#[tokio::test]
async fn runner_handles_blocked_thread_and_panic() {
    let report = tokio::spawn(Runner::new().add(build_sleeping_eval()).run()).await.unwrap();
    assert_eq!((report.total(), report.passed(), report.failed(), report.all_passed()), (3, 1, 2, false));
    assert!(report.to_string().contains("[FAIL] sleepy/stuck@sim: timed out after 2s"), "{report}");
    assert!(report.outcomes[2].transcript.error.as_ref().unwrap().contains("panicked at"));
}

#[tokio::test]
async fn runner_filters_cases_and_empty_selection_does_not_pass() {
    assert!(Runner::new().add(build_sleeping_eval()).samples(["q*"]).targets(["sim"]).run().await.all_passed());
    let empty = Runner::new().add(build_sleeping_eval()).tag("none").run().await;
    assert_eq!((empty.all_passed(), empty.outcome.exit_status()), (false, Exit::NothingSelected));
}

#[tokio::test]
async fn slow_trial_is_reported_once() {
    let executor = LocalExecutor::new(vec![build_sleeping_eval()], Settings::default());
    let plan =
        Plan::new(vec![executor.listing()], &Selection { samples: vec!["stuck".to_owned()], ..Selection::default() });
    let options = Options { slow_after: Duration::from_millis(100), ..Options::default() };
    let mut named = Vec::new();
    let completion =
        Engine::new(&plan, Arc::new(executor), options).run(plan.slots(), std::future::pending(), |event| {
            if let Event::Slow { trial_index: slot, .. } = event {
                named.push(plan.id(slot).key());
            }
            Ok(())
        });
    assert_eq!(completion.await, Ok(()));
    assert_eq!(named, ["sleepy/stuck@sim"]);
}
