use super::*;
use crate::driver::{MergeError, PartitionSet};
use crate::rules::{Gates, Partition};

fn run_partition(study: &ScriptedStudy, root: &Path, index: u32) -> (String, RunDirectory) {
    let gates = Gates { min_pass_rate: Some(0.75), ..Gates::default() };
    let run =
        study.run(root, RunConfig { partition: Some(Partition { index, count: 2 }), gates, ..RunConfig::default() });
    assert_eq!(run.outcome.exit_status(), Exit::Success, "a partition defers its rate gate");
    (format!("part{index}"), run.directory)
}

fn create_study() -> ScriptedStudy {
    ScriptedStudy::new(&[("a", "yes", "yes"), ("b", "no", "yes"), ("c", "no", "yes"), ("d", "yes", "yes")])
}

#[test]
fn merged_run_applies_the_deferred_gate() {
    let (root, study) = (TempDir::new().unwrap(), create_study());
    let partitions = PartitionSet::open([2, 1].map(|index| run_partition(&study, root.path(), index)).into()).unwrap();
    let merged =
        partitions.merge_results(|meta| Ok::<_, MergeError>(RunDirectory::create(root.path(), meta)?)).unwrap();
    let reopened = SavedRun::open(merged.directory).unwrap().outcome;
    assert_eq!((merged.outcome.exit_status(), merged.outcome.summary.spend_usd), (Exit::Failed, 1.0));
    assert_eq!((reopened.exit_status(), reopened.summary), (Exit::Failed, merged.outcome.summary));
}

#[test]
fn missing_repeated_and_mismatched_partitions_are_rejected() {
    let (root, mut study) = (TempDir::new().unwrap(), create_study());
    let first = run_partition(&study, root.path(), 1);
    let missing = PartitionSet::open(vec![first.clone()]).err();
    assert!(matches!(missing, Some(MergeError::Missing(Partition { index: 2, count: 2 }))), "{missing:?}");
    let repeated = PartitionSet::open(vec![first.clone(), first.clone()]).err();
    assert!(matches!(repeated, Some(MergeError::Repeated { .. })), "{repeated:?}");
    study.scorers.push("added".into());
    let mismatched = PartitionSet::open(vec![first, run_partition(&study, root.path(), 2)]).err();
    assert!(matches!(mismatched, Some(MergeError::DifferentPlan { .. })), "{mismatched:?}");
}
