//! `merge`: combines the partitions of one plan into a new run, and applies the gates to it.

use mira_protocol::text::pluralize;

use crate::rules::{Exit, Gates, Partition, Problem, ResultCollector};
use crate::store::{Derivation, PartitionInfo, RunDirectory, RunMeta, SavedRun, StoreError};

/// Maximum number of missing partitions listed; the rest are counted.
const MAX_LISTED_PARTITIONS: usize = 20;

/// The reason why runs cannot be merged. A `partition` field describes a partition and names its run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its fields")]
pub enum MergeError {
    #[error("the run {0} is not a partition; merge runs made with --partition K/N")]
    NotPartition(String),
    #[error(
        "{partition} has a different plan than {majority}: they differ in their {property}; \
         run every partition from one checkout, with the same flags"
    )]
    DifferentPlan { partition: String, majority: String, property: &'static str },
    #[error("partition {partition} is repeated, as {first} and {second}; omit one of them")]
    Repeated { partition: Partition, first: String, second: String },
    #[error("partition {0} is missing; create it with `--partition {0}`, and name it too")]
    Missing(Partition),
    #[error("{} are missing: {listed}; name a run for each", pluralize(*count, "partition"))]
    SeveralMissing { count: usize, listed: String },
    #[error("{partition} contains {key}, which belongs to another partition; run the partition again")]
    MisplacedTrial { partition: String, key: String },
    #[error("{partition}: {cause}; finish it with `cargo mira run --resume {run}`")]
    Incomplete { partition: String, cause: String, run: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl MergeError {
    /// Returns the exit status for this error.
    pub fn exit_status(&self) -> Exit {
        if let Self::Store(error) = self { error.exit_status() } else { Exit::Usage }
    }
}

/// All partitions of one plan.
pub struct PartitionSet {
    /// The metadata of the merged run. A host may override its gates and grouping.
    pub meta: RunMeta,
    partitions: Vec<PartitionRun>,
}

struct PartitionRun {
    /// The command-line argument that identifies this run.
    name: String,
    directory: RunDirectory,
    meta: RunMeta,
    partition_info: PartitionInfo,
}

impl PartitionSet {
    /// Opens `runs`, each with the name to use in messages, and checks that they are the partitions of one plan.
    ///
    /// # Panics
    ///
    /// If `runs` is empty.
    pub fn open(runs: Vec<(String, RunDirectory)>) -> Result<Self, MergeError> {
        let mut partitions = runs.into_iter().map(PartitionRun::open).collect::<Result<Vec<_>, _>>()?;
        partitions.sort_by_key(|part| part.partition_info.partition.index);
        check_same_plan(&partitions)?;
        check_all_partitions_present(&partitions)?;
        let first = partitions[0].meta.clone();
        let meta = RunMeta {
            partition: None,
            derived: Some(Derivation::Merged(partitions.iter().map(|part| part.meta.run_id.clone()).collect())),
            gates: Gates { rates_deferred: false, ..first.gates },
            planned_trials: partitions.iter().fold(0, |sum, part| part.meta.planned_trials.saturating_add(sum)),
            problems: collect_problems(&partitions),
            mixed: partitions.iter().any(|part| part.meta.mixed),
            ..first
        };
        Ok(Self { meta: meta.with_new_run_id(), partitions })
    }

    /// Checks that every partition is complete, and then saves the merged run in the result of `create_directory`.
    pub fn merge_results<E: From<MergeError>>(
        self,
        create_directory: impl FnOnce(&mut RunMeta) -> Result<RunDirectory, E>,
    ) -> Result<SavedRun, E> {
        let Self { mut meta, partitions } = self;
        let mut collector = ResultCollector::new(meta.evals.clone(), meta.group_by.clone());
        partitions.iter().try_for_each(|part| part.collect_results(&mut collector))?;
        let directory = create_directory(&mut meta)?;
        let save_run = || {
            partitions.iter().try_for_each(|part| directory.copy_trials_from(&part.directory))?;
            partitions[0].directory.read_sources()?.map_or(Ok(()), |sources| directory.write_sources(&sources))?;
            collector.superseded_spend_usd = directory.sum_superseded_spend()?;
            let outcome = meta.finish_run(collector);
            directory.write_meta(&meta)?;
            Ok::<_, MergeError>(SavedRun { directory, meta, outcome })
        };
        Ok(save_run()?)
    }
}

impl PartitionRun {
    fn open((name, directory): (String, RunDirectory)) -> Result<Self, MergeError> {
        let meta = directory.read_meta()?;
        match meta.partition.clone() {
            Some(partition_info) => Ok(Self { name, directory, meta, partition_info }),
            None => Err(MergeError::NotPartition(name)),
        }
    }

    /// Adds this run's results to `collector`. Fails if one is missing or belongs to another partition.
    fn collect_results(&self, collector: &mut ResultCollector) -> Result<(), MergeError> {
        let mut result_count = 0;
        self.directory.for_each_result(|name, result| {
            match result {
                Err(error) if error.is_not_found() || error.is_corrupt() => {}
                result => {
                    let result = result?;
                    if !self.partition_info.partition.contains(&result.case_key()) {
                        return Err(MergeError::MisplacedTrial { partition: self.to_string(), key: result.key() });
                    }
                    result_count += 1;
                    collector.add_result(&result, name);
                }
            }
            Ok(())
        })?;
        let Some(incomplete) = self.meta.check_completeness(result_count, result_count) else { return Ok(()) };
        Err(MergeError::Incomplete { partition: self.to_string(), cause: incomplete.message, run: self.name.clone() })
    }

    /// Returns the first property showing that `self` and `other` are partitions of different plans, if any.
    fn find_difference(&self, other: &Self) -> Option<&'static str> {
        let (ours, theirs) = (&self.meta, &other.meta);
        let commit = |meta: &RunMeta| Some(meta.environment.as_ref()?.git.as_ref()?.commit.clone());
        let differences = [
            ("number of partitions", self.partition_info.partition.count != other.partition_info.partition.count),
            ("cases, samples, targets or scorers", self.partition_info.plan != other.partition_info.plan),
            ("commit", commit(ours).zip(commit(theirs)).is_some_and(|(ours, theirs)| ours != theirs)),
            ("use of --record or --replay", ours.mode != theirs.mode),
            ("gates", ours.gates != theirs.gates),
            ("treatment", (&ours.label, &ours.env) != (&theirs.label, &theirs.env)),
        ];
        differences.into_iter().find(|(_, differs)| *differs).map(|(property, _)| property)
    }
}

impl std::fmt::Display for PartitionRun {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "partition {} ({})", self.partition_info.partition, self.name)
    }
}

/// Checks that all `partitions` have the same plan. The error names one that differs from the majority.
fn check_same_plan(partitions: &[PartitionRun]) -> Result<(), MergeError> {
    if partitions.iter().all(|part| part.find_difference(&partitions[0]).is_none()) {
        return Ok(());
    }
    let count_matching =
        |part: &&PartitionRun| partitions.iter().filter(|other| other.find_difference(part).is_none()).count();
    let majority = partitions.iter().rev().max_by_key(count_matching).unwrap_or(&partitions[0]);
    let find_outlier =
        |majority| partitions.iter().find_map(|part| Some((part, majority, part.find_difference(majority)?)));
    find_outlier(majority).or_else(|| find_outlier(&partitions[0])).map_or(Ok(()), |(part, majority, property)| {
        Err(MergeError::DifferentPlan { partition: part.to_string(), majority: majority.to_string(), property })
    })
}

fn check_all_partitions_present(partitions: &[PartitionRun]) -> Result<(), MergeError> {
    if let Some([first, second]) =
        partitions.windows(2).find(|pair| pair[0].partition_info.partition == pair[1].partition_info.partition)
    {
        let partition = first.partition_info.partition;
        return Err(MergeError::Repeated { partition, first: first.name.clone(), second: second.name.clone() });
    }
    let total = partitions[0].partition_info.partition.count;
    let is_missing =
        |index: &u32| partitions.binary_search_by_key(index, |part| part.partition_info.partition.index).is_err();
    let missing =
        (1..=total).filter(is_missing).take(MAX_LISTED_PARTITIONS).map(|index| Partition { index, count: total });
    match &missing.collect::<Vec<_>>()[..] {
        [] => Ok(()),
        [only] => Err(MergeError::Missing(*only)),
        listed => Err(MergeError::SeveralMissing {
            count: (total as usize).saturating_sub(partitions.len()),
            listed: listed.iter().map(Partition::to_string).collect::<Vec<_>>().join(", "),
        }),
    }
}

/// Returns the distinct problems of `partitions`. Interrupts are omitted, since they came after the last result.
fn collect_problems(partitions: &[PartitionRun]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for problem in partitions.iter().flat_map(|part| &part.meta.problems) {
        if problem.exit != Exit::Interrupted && !problems.contains(problem) {
            problems.push(problem.clone());
        }
    }
    problems
}
