//! `--experiment --early-stop`: runs the treatments in rounds of the same samples, resuming each run in every round.

use mira::rules::Problem;
use mira::store::SavedRun;
use mira_protocol::text::sanitize_line;
use mira_runner::stats::{DroppedTreatment, EarlyStopOptions, SampleLimit, TreatmentRace};

use super::{Experiment, TreatmentRunner, to_problem};

/// Runs the treatments until one remains or the samples end. Returns their runs, the problems and the losers.
pub(super) fn run_race(runner: &TreatmentRunner, seed: u64) -> (Vec<SavedRun>, Vec<Problem>, Vec<DroppedTreatment>) {
    let treatments = &runner.plan.treatments;
    let (mut race, mut runs, mut problems) = (TreatmentRace::new(treatments.len()), Vec::new(), Vec::<Problem>::new());
    let mut is_last_round = false;
    loop {
        for treatment in treatments {
            let (name, sample_count) = (&treatment.name, race.get_sample_count(&treatment.name));
            let index = runs.iter().position(|run| Experiment::get_treatment_name(run) == name);
            let has_ended = |run: &SavedRun| run.meta.gates.count_saved_trials() == 0 || has_stopped_abnormally(run);
            if (race.is_dropped(name) && !is_last_round)
                || index.is_some_and(|index| has_ended(&runs[index]))
                || problems.iter().any(|problem| problem.name == *name)
            {
                continue;
            }
            // In the last round, a treatment also runs the samples that its own gates need.
            let limit =
                if is_last_round { SampleLimit::AtLeast(sample_count) } else { SampleLimit::Exactly(sample_count) };
            let scope =
                if is_last_round { "what its gates need".to_owned() } else { format!("up to {sample_count} samples") };
            let note = format!("treatment {}: {scope}", sanitize_line(name));
            match (runner.run_treatment(treatment, &note, &runs, Some(EarlyStopOptions { seed, limit })), index) {
                (Ok(run), Some(index)) => runs[index] = run,
                (Ok(run), None) => runs.push(run),
                (Err(error), _) => problems.push(to_problem(name, error)),
            }
        }
        if is_last_round {
            return (runs, problems, race.dropped);
        }
        let is_racing = |run: &&SavedRun| {
            !has_stopped_abnormally(run)
                && problems.iter().all(|problem| problem.name != Experiment::get_treatment_name(run))
        };
        let outcomes: Vec<_> =
            runs.iter().filter(is_racing).map(|run| (Experiment::get_treatment_name(run), &run.outcome)).collect();
        is_last_round = !race.finish_round(&outcomes);
    }
}

/// Returns whether a limit, an interruption or an error ended the last round of `run`.
fn has_stopped_abnormally(run: &SavedRun) -> bool {
    run.outcome.problems.iter().any(Problem::is_for_run)
}
