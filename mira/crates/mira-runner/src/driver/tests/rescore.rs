use super::*;

#[test]
fn changed_verdicts_are_listed_and_the_source_is_unchanged() {
    let (root, mut study, run) = run_two_samples();
    study.samples.insert("b".into(), ("no".into(), "no".into()));
    study.has_key = false;
    let (scored, changed_keys) = study.rescore(root.path(), &run.directory).unwrap();
    assert_eq!((scored.outcome.exit_status(), changed_keys), (Exit::Success, vec!["echo/b@paid".to_owned()]));
    assert_eq!((scored.outcome.summary.spend_usd, study.count_calls()), (0.0, 2));
    assert_eq!(SavedRun::open(run.directory).unwrap().outcome.summary, run.outcome.summary);
}

#[test]
fn transcript_of_another_input_is_inconclusive_until_resumed() {
    let (root, mut study, run) = run_two_samples();
    study.samples.insert("b".into(), ("yes".into(), "yes".into()));
    let (scored, _) = study.rescore(root.path(), &run.directory).unwrap();
    assert_eq!(scored.outcome.exit_status(), Exit::Inconclusive);
    assert_eq!(study.resume(&scored.directory, false).unwrap().outcome.exit_status(), Exit::Success);
    assert_eq!(*lock(&study.calls).last().unwrap(), "b");
}
