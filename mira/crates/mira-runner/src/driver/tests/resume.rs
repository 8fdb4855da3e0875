use super::*;

#[test]
fn new_scorer_is_applied_without_key_or_subject_call() {
    let (_root, mut study, run) = run_two_samples();
    (study.has_key, study.code_version) = (false, 1);
    study.scorers.push("added".into());
    let resumed = study.resume(&run.directory, false).unwrap();
    assert_eq!((resumed.outcome.exit_status(), resumed.outcome.summary.scored), (Exit::Failed, 2));
    assert_eq!(resumed.read_result(&resumed.outcome.rows[0]).unwrap().scores.len(), 2);
    assert_eq!((study.count_calls(), resumed.outcome.summary.spend_usd), (2, 0.5));
}

#[test]
fn changed_expected_answer_is_scored_without_subject_call() {
    let (_root, mut study, run) = run_two_samples();
    study.samples.insert("b".into(), ("no".into(), "no".into()));
    assert_eq!(study.resume(&run.directory, false).unwrap().outcome.exit_status(), Exit::Success);
    assert_eq!(study.count_calls(), 2);
}

#[test]
fn removed_sample_keeps_its_spend_and_is_restored_for_free() {
    let (_root, mut study, run) = run_two_samples();
    let (id, sample) = study.samples.pop_last().unwrap();
    let summary = study.resume(&run.directory, false).unwrap().outcome.summary;
    assert_eq!((summary.scored, summary.spend_usd), (1, 0.5));
    study.samples.insert(id, sample);
    let summary = study.resume(&run.directory, false).unwrap().outcome.summary;
    assert_eq!((summary.scored, summary.failed, summary.spend_usd, study.count_calls()), (2, 1, 0.5, 2));
}

#[test]
fn changed_code_blocks_subject_calls_unless_allowed() {
    let (_root, mut study, run) = run_two_samples();
    study.samples.insert("c".into(), ("yes".into(), "yes".into()));
    study.code_version = 1;
    for _ in 0..2 {
        let refused = study.resume(&run.directory, false).unwrap();
        assert_eq!((refused.outcome.exit_status(), study.count_calls()), (Exit::Usage, 2));
        assert!(refused.meta.problems[0].message.contains("change to agent.rs;"), "{:?}", refused.meta.problems);
    }
    let mixed = study.resume(&run.directory, true).unwrap();
    assert_eq!((mixed.outcome.exit_status(), mixed.meta.mixed, study.count_calls()), (Exit::Failed, true, 3));
}

#[test]
fn edited_failure_does_not_become_a_green_skip() {
    let (_root, mut study, run) = run_two_samples();
    study.samples.insert("b".into(), ("edited".into(), "yes".into()));
    study.has_key = false;
    for _ in 0..2 {
        assert_eq!(study.resume(&run.directory, false).unwrap().outcome.exit_status(), Exit::Inconclusive);
    }
}

#[test]
fn no_sequence_of_edits_loses_a_transcript_or_misreports_spend() {
    let mut random = fastrand::Rng::with_seed(15);
    for scenario in 0..40 {
        let (root, mut study, run) = run_two_samples();
        for step in 0..6 {
            let id = ["a", "b", "c", "d"][random.usize(..4)].to_owned();
            let mut pick_word = || ["yes", "no", "maybe"][random.usize(..3)].to_owned();
            let sample = (pick_word(), pick_word());
            match random.u8(..8) {
                0 => study.scorers.push(format!("scorer {step}")),
                1 if study.samples.len() > 1 => drop(study.samples.remove(&id)),
                2 => study.has_key = !study.has_key,
                3 => study.has_outage = !study.has_outage,
                4 => study.target = ["paid", "renamed"][random.usize(..2)].to_owned(),
                5 => study.code_version += 1,
                _ => drop(study.samples.insert(id, sample)),
            }
            let call_count = study.count_calls();
            if random.bool()
                && let Ok((scored, _)) = study.rescore(root.path(), &run.directory)
            {
                assert_eq!((study.count_calls(), scored.outcome.summary.spend_usd), (call_count, 0.0));
            }
            let resumed = study.resume(&run.directory, random.bool()).unwrap();
            let bill_usd = study.count_calls() as f64 * SUBJECT_COST_USD;
            let reopened = SavedRun::open(run.directory.clone()).unwrap();
            let mut paid_result_count = reopened.outcome.rows.iter().filter(|row| row.cost_usd > 0.0).count();
            run.directory.for_each_superseded_result(|_, _| paid_result_count += 1).unwrap();
            assert_eq!(
                (resumed.outcome.summary.spend_usd, reopened.outcome.summary.spend_usd, paid_result_count),
                (bill_usd, bill_usd, study.count_calls()),
                "scenario {scenario}, step {step}"
            );
        }
    }
}
