//! Joins a trajectory that continues in other files.

use std::collections::HashSet;
use std::io;
use std::path::{Component, Path};

use super::{Trajectory, TrajectoryError};
use crate::Usage;

impl Trajectory {
    /// Appends each document that `continued_trajectory_ref` leads to.
    ///
    /// `read_file` receives a path relative to the first document's directory, which has no `..`.
    pub fn follow_continuations(
        &mut self,
        mut read_file: impl FnMut(&Path) -> io::Result<String>,
    ) -> Result<(), TrajectoryError> {
        let mut visited = HashSet::new();
        while let Some(reference) = self.continued_trajectory_ref.take().filter(|reference| !reference.is_empty()) {
            let build_error = |problem: String| TrajectoryError::Continuation { reference: reference.clone(), problem };
            let path = Path::new(&reference);
            if !path.components().all(|component| matches!(component, Component::Normal(_) | Component::CurDir)) {
                return Err(build_error("expected a relative path without `..`".to_owned()));
            }
            if !visited.insert(reference.clone()) {
                return Err(build_error("the references form a cycle".to_owned()));
            }
            let json = read_file(path).map_err(|error| build_error(error.to_string()))?;
            self.append_continuation(Self::from_json(&json).map_err(|error| build_error(error.to_string()))?);
        }
        Ok(())
    }

    /// Appends the steps of `next`, except those that it copied as context.
    pub(super) fn append_continuation(&mut self, mut next: Self) {
        next.steps.retain(|step| step.is_copied_context != Some(true));
        let (mut usage, next_usage) = (self.usage(), next.usage());
        next.final_metrics = None;
        // Harbor's totals include the earlier documents; other producers' totals cover only their own.
        let is_cumulative = usage.total_tokens() > 0
            && next_usage.total_tokens() >= usage.total_tokens().saturating_add(next.usage().total_tokens())
            && next.usage().total_tokens() > 0;
        if is_cumulative {
            usage = Usage::default();
        }
        usage += next_usage;
        self.final_metrics = (usage != Usage::default()).then(|| usage.into());
        let first_new_id = self.steps.len() as u64 + 1;
        next.steps.iter_mut().zip(first_new_id..).for_each(|(step, id)| step.step_id = id);
        self.steps.append(&mut next.steps);
        self.subagent_trajectories.append(&mut next.subagent_trajectories);
        self.continued_trajectory_ref = next.continued_trajectory_ref;
    }
}
