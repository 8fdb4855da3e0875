//! Recovers data from malformed responses, so that they fail one eval or trial instead of the whole run.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use mira_protocol::rpc::{EvalInfo, ListResult};
use mira_protocol::{Transcript, Usage, json};

/// Parses a `list` response, converting each malformed eval into an eval with a load error.
pub(super) fn recover_listing(response: &str) -> Option<ListResult> {
    #[derive(Deserialize)]
    struct RawListing {
        evals: Vec<Box<RawValue>>,
    }
    #[derive(Deserialize)]
    struct EvalNameField {
        name: String,
    }

    let eval = |listed: Box<RawValue>| match json::from_str(listed.get()) {
        Ok(eval) => Some(eval),
        Err(error) => {
            let EvalNameField { name } = json::from_str(listed.get()).ok()?;
            let cause = json::describe_error::<EvalInfo>(listed.get()).unwrap_or_else(|| error.to_string());
            let error = format!("its listing cannot be read: {cause}");
            Some(EvalInfo { name, error: Some(error), ..EvalInfo::default() })
        }
    };
    let RawListing { evals } = json::from_str(response).ok()?;
    Some(ListResult { evals: evals.into_iter().map(eval).collect::<Option<_>>()?, ..ListResult::default() })
}

/// Returns a failed transcript with the trial's cost if `response` has the structure of a result but invalid data.
pub(super) fn recover_transcript(response: &str, cause: &str) -> Option<Transcript> {
    #[derive(Deserialize)]
    struct RawRunResult {
        #[serde(rename = "scores")]
        _scores: Option<Vec<IgnoredAny>>,
        transcript: Option<Box<RawValue>>,
    }
    #[derive(Deserialize)]
    struct UsageField {
        #[serde(default)]
        usage: Usage,
    }

    let RawRunResult { transcript, .. } = json::from_str(response).ok()?;
    let parsed_usage = json::from_str::<UsageField>(transcript.as_deref().map_or("{}", RawValue::get));
    Some(Transcript {
        cost_unknown: parsed_usage.is_err(),
        usage: parsed_usage.map(|parsed_usage| parsed_usage.usage).unwrap_or_default(),
        ..Transcript::broken(format!("its result cannot be read: {cause}"))
    })
}
