//! Reads the reward that a task's verifier wrote, and scores it.

use std::collections::BTreeMap;
use std::io::{self, Read};

use mira_system::process::WorkDirectory;

use crate::scorer::scorer;
use crate::{Score, Scorer, metadata_display};

const REWARD: &str = "reward";
/// The transcript metadata key with the end of the verifier's output, and the restrictions that the trial ran under.
pub(super) const VERIFIER_OUTPUT_KEY: &str = "verifier_output";
const MAX_REWARD_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum RewardError {
    #[error("the verifier wrote neither /logs/verifier/reward.json nor /logs/verifier/reward.txt")]
    Missing,
    #[error("cannot read /logs/verifier/{file}: {cause}")]
    Unreadable { file: &'static str, cause: io::Error },
    #[error("/logs/verifier/reward.json is not an object with one or more numbers")]
    InvalidJson,
    #[error("/logs/verifier/reward.txt is not a finite number")]
    InvalidText,
}

/// Returns the metric `reward`, and `reward.KEY` for each other key of `reward.json`. `root` contains `logs`.
pub(super) fn read_reward_metrics(root: &WorkDirectory) -> Result<BTreeMap<String, f64>, RewardError> {
    let read = |file: &'static str| match root
        .open_file(&format!("logs/verifier/{file}"))
        .and_then(|file| io::read_to_string(file.take(MAX_REWARD_BYTES)))
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|cause| RewardError::Unreadable { file, cause }),
    };
    let mut rewards: BTreeMap<String, f64> = match read("reward.json")? {
        Some(json) => serde_json::from_str(&json).map_err(|_| RewardError::InvalidJson)?,
        None => {
            let number = read("reward.txt")?.ok_or(RewardError::Missing)?.trim().parse::<f64>();
            [(REWARD.to_owned(), number.ok().filter(|number| number.is_finite()).ok_or(RewardError::InvalidText)?)]
                .into()
        }
    };
    // Without a `reward` key, every value must be 1.
    let reward = rewards.remove(REWARD).or_else(|| rewards.values().copied().reduce(f64::min));
    let others = rewards.into_iter().map(|(key, value)| (format!("{REWARD}.{key}"), value));
    Ok(others.chain([(REWARD.to_owned(), reward.ok_or(RewardError::InvalidJson)?)]).collect())
}

pub(super) fn create_scorer() -> Box<dyn Scorer> {
    scorer(REWARD, |_, transcript| match transcript.metric(REWARD) {
        None => Score::unchecked(REWARD, "the task produced no reward"),
        Some(reward) if reward >= 1.0 => Score::pass(REWARD, format!("the reward is {reward}")),
        Some(reward) => {
            let output = transcript.metadata.get(VERIFIER_OUTPUT_KEY).map(metadata_display).unwrap_or_default();
            Score::graded(REWARD, reward, 1.0, format!("expected a reward of 1, found {reward}\n{output}").trim_end())
        }
    })
}
