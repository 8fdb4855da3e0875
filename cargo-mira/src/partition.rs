//! Parses `--partition`, whose value `auto` is read from the variables of a job scheduler or CI system.

use mira::rules::Partition;

const COUNT_VARIABLE: &str = "MIRA_PARTITION_COUNT";
const SLURM_INDEX_VARIABLE: &str = "SLURM_ARRAY_TASK_ID";

/// For each system, the variable with a job's index, the first index, and the variable with the number of jobs.
///
/// Schedulers come first, because a job that a CI pipeline submits may inherit the pipeline's variables.
const SYSTEMS: [(&str, u32, &str); 11] = [
    ("MIRA_PARTITION_INDEX", 0, COUNT_VARIABLE),
    (SLURM_INDEX_VARIABLE, 0, "SLURM_ARRAY_TASK_COUNT"),
    // Kubernetes and AWS Batch do not tell a job how many there are.
    ("JOB_COMPLETION_INDEX", 0, COUNT_VARIABLE),
    ("AWS_BATCH_JOB_ARRAY_INDEX", 0, COUNT_VARIABLE),
    ("CLOUD_RUN_TASK_INDEX", 0, "CLOUD_RUN_TASK_COUNT"),
    ("CI_NODE_INDEX", 1, "CI_NODE_TOTAL"),
    ("CIRCLE_NODE_INDEX", 0, "CIRCLE_NODE_TOTAL"),
    ("BUILDKITE_PARALLEL_JOB", 0, "BUILDKITE_PARALLEL_JOB_COUNT"),
    ("SYSTEM_JOBPOSITIONINPHASE", 1, "SYSTEM_TOTALJOBSINPHASE"),
    ("BITBUCKET_PARALLEL_STEP", 0, "BITBUCKET_PARALLEL_STEP_COUNT"),
    ("SEMAPHORE_JOB_INDEX", 1, "SEMAPHORE_JOB_COUNT"),
];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PartitionFlagError {
    #[error("expected `auto`, or K/N with K from 1 to N, such as `2/4`")]
    Syntax,
    #[error(
        "no variable of a job array or parallel CI job is set; set MIRA_PARTITION_INDEX (from 0) and {COUNT_VARIABLE}, or pass K/N"
    )]
    NotDetected,
    #[error("{index} is set and {missing} is not; set {missing} to the number of jobs")]
    MissingCount { index: &'static str, missing: &'static str },
    #[error("{name} is {value:?}, which is not a non-negative integer")]
    NotANumber { name: &'static str, value: String },
    #[error("{name} is {index}, which is not the index of one of {count} jobs numbered from {first}")]
    OutOfRange { name: &'static str, index: u32, first: u32, count: u32 },
    #[error("the indices of this Slurm array are not evenly spaced; use a range such as --array=1-8, or pass K/N")]
    IrregularArray,
}

/// Parses the value of `--partition`.
pub fn parse_partition(text: &str) -> Result<Partition, PartitionFlagError> {
    match text {
        "auto" => detect_partition(|name| std::env::var(name).ok()),
        _ => text.parse().map_err(|_| PartitionFlagError::Syntax),
    }
}

fn detect_partition(get_variable: impl Fn(&str) -> Option<String>) -> Result<Partition, PartitionFlagError> {
    let read_number = |name: &'static str| {
        let value = get_variable(name).filter(|value| !value.is_empty());
        value
            .map(|value| value.trim().parse::<u32>().map_err(|_| PartitionFlagError::NotANumber { name, value }))
            .transpose()
    };
    for (name, mut first, count_name) in SYSTEMS {
        let Some(index) = read_number(name)? else { continue };
        let count =
            read_number(count_name)?.ok_or(PartitionFlagError::MissingCount { index: name, missing: count_name })?;
        let mut step = 1;
        if name == SLURM_INDEX_VARIABLE {
            first = read_number("SLURM_ARRAY_TASK_MIN")?.unwrap_or(0);
            step = read_number("SLURM_ARRAY_TASK_STEP")?.unwrap_or(1).max(1);
            let expected_last = u64::from(first) + u64::from(step) * u64::from(count.saturating_sub(1));
            if read_number("SLURM_ARRAY_TASK_MAX")?.is_some_and(|last| u64::from(last) != expected_last) {
                return Err(PartitionFlagError::IrregularArray);
            }
        }
        let offset = index.checked_sub(first).map(|offset| offset / step).filter(|offset| *offset < count);
        let offset = offset.ok_or(PartitionFlagError::OutOfRange { name, index, first, count })?;
        return Ok(Partition { index: offset + 1, count });
    }
    Err(PartitionFlagError::NotDetected)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(variables: &str) -> Result<String, PartitionFlagError> {
        let variables = variables.replace("ARRAY_", "SLURM_ARRAY_TASK_");
        let get_variable = |name: &str| {
            variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        detect_partition(get_variable).map(|partition| partition.to_string())
    }

    #[test]
    fn each_numbering_maps_to_a_one_based_partition() {
        for variables in [
            "JOB_COMPLETION_INDEX=1 MIRA_PARTITION_COUNT=4",
            "CI_NODE_INDEX=2 CI_NODE_TOTAL=4",
            "CIRCLE_NODE_INDEX=1 CIRCLE_NODE_TOTAL=4",
            "ARRAY_ID=1 ARRAY_COUNT=4 ARRAY_MIN=0 ARRAY_MAX=3 CI_NODE_INDEX=1 CI_NODE_TOTAL=1",
            "ARRAY_ID=15 ARRAY_COUNT=4 ARRAY_MIN=10 ARRAY_MAX=25 ARRAY_STEP=5",
        ] {
            assert_eq!(detect(variables).as_deref(), Ok("2/4"), "{variables}");
        }
    }

    #[test]
    fn incomplete_or_inconsistent_variables_are_errors() {
        use PartitionFlagError::*;
        assert_eq!(detect("CI=true"), Err(NotDetected));
        assert_eq!(
            detect("JOB_COMPLETION_INDEX=0"),
            Err(MissingCount { index: "JOB_COMPLETION_INDEX", missing: COUNT_VARIABLE })
        );
        assert_eq!(
            detect("CI_NODE_INDEX=0 CI_NODE_TOTAL=4"),
            Err(OutOfRange { name: "CI_NODE_INDEX", index: 0, first: 1, count: 4 })
        );
        assert_eq!(detect("ARRAY_ID=7 ARRAY_COUNT=3 ARRAY_MIN=1 ARRAY_MAX=7 ARRAY_STEP=1"), Err(IrregularArray));
    }
}
