//! The input of experiment reports: an experiment's runs and their comparisons.

use super::ComparedRuns;
use mira_runner::rules::Exit;
use mira_runner::rules::Problem;
use mira_runner::stats::{DroppedTreatment, formatting};
use mira_runner::store::SavedRun;

/// The treatments of an experiment, each compared with its baseline.
#[derive(Clone, Debug)]
pub struct Experiment<'a> {
    /// The name of the treatment that the others are compared with.
    pub baseline: &'a str,
    /// The run of each treatment that produced one, labelled with the treatment's name.
    pub runs: &'a [SavedRun],
    /// A comparison for each non-baseline treatment that could be compared.
    pub comparisons: Vec<ComparedRuns<'a>>,
    /// The reasons why treatments have no run or no comparison.
    pub problems: Vec<Problem>,
    /// The treatments that early stopping ended.
    pub dropped: Vec<DroppedTreatment>,
}

impl Experiment<'_> {
    /// Returns the name of the treatment that produced `run`.
    pub fn get_treatment_name(run: &SavedRun) -> &str {
        run.meta.label.as_ref().unwrap_or(&run.meta.run_id)
    }

    /// Returns a sentence that states which treatments are better than the baseline.
    pub fn format_conclusion(&self) -> String {
        let comparisons = self.comparisons.iter().map(|compared| &compared.comparison);
        let mut sentences = vec![formatting::format_treatment_summary(self.baseline, comparisons.collect())];
        sentences.extend(self.dropped.iter().map(|DroppedTreatment { name, worse_than, samples, .. }| {
            format!("{name} was dropped after {samples} samples, as worse than {worse_than}.")
        }));
        let saved_count: usize = self.runs.iter().map(|run| run.meta.gates.count_saved_trials()).sum();
        let planned_count: usize = self.runs.iter().map(|run| run.meta.planned_trials).sum();
        sentences.extend(
            (saved_count > 0).then(|| format!("Early stopping saved {saved_count} of {planned_count} trials.")),
        );
        sentences.join(" ")
    }

    /// Returns every reason for a non-zero exit code: those of each run, then those of the experiment.
    pub fn collect_problems(&self) -> Vec<Problem> {
        let run_problems = self.runs.iter().flat_map(|run| {
            let add_treatment_name = |problem: Problem| Problem {
                name: format!("{}: {}", Self::get_treatment_name(run), problem.name),
                ..problem
            };
            run.outcome.collect_problems().into_iter().map(add_treatment_name)
        });
        run_problems.chain(self.problems.iter().cloned()).collect()
    }

    /// Returns the most severe exit status of any treatment.
    pub fn get_exit_status(&self) -> Exit {
        self.collect_problems().iter().map(|problem| problem.exit).max().unwrap_or_default()
    }
}
