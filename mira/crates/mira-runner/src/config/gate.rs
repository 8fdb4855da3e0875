//! `[[gates]]`: a gate rule, and the evals, targets and samples that it applies to.

use serde::{Deserialize, Deserializer};

use super::values;
use crate::rules::{GateRule, ScopedGate};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as `[[gates]]` with a `rule`")]
struct GateTable {
    rule: GateRule,
    #[serde(default, deserialize_with = "values::list")]
    evals: Vec<String>,
    #[serde(default, deserialize_with = "values::list")]
    targets: Vec<String>,
    #[serde(default, deserialize_with = "values::list")]
    tag: Vec<String>,
}

pub(super) fn deserialize_gates<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ScopedGate>, D::Error> {
    let to_gate = |GateTable { rule, evals, targets, tag }| {
        let rule = rule.restrict_to_tags(&tag).map_err(serde::de::Error::custom)?;
        Ok(ScopedGate { rule, evals, targets })
    };
    Vec::deserialize(deserializer)?.into_iter().map(to_gate).collect()
}
