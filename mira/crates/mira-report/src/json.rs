//! JSON reports: `report.json` (the summary, the statistics and every trial's result), comparisons and experiments.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::{ComparedRuns, Experiment};
use mira_protocol::secrets::to_json;
use mira_runner::rules::Counts;
use mira_runner::rules::Row;
use mira_runner::stats::{CasePair, Comparison, Statistics};
use mira_runner::store::{ReportedRun, SavedRun};

/// The format version of comparison and experiment JSON.
const COMPARISON_FORMAT_VERSION: u32 = 1;

/// Writes one JSON object, with a line for each trial.
pub fn write_json(run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    write_json_with_cases(run, run.outcome.rows.iter().map(|row| Ok(to_json(&run.read_result(row)?))), out)
}

/// Like [`write_json`], but takes each trial's result already serialized in `cases`.
pub(super) fn write_json_with_cases(
    run: &SavedRun,
    cases: impl Iterator<Item = io::Result<String>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (outcome, mut object) = (&run.outcome, JsonObjectWriter::new(out));
    object.write_field("run", &ReportedRun::from_meta(&run.meta))?;
    object.write_field("summary", &outcome.summary)?;
    object.write_field("problems", &outcome.collect_problems())?;
    if let Some(baseline) = &outcome.baseline {
        object.write_field("baseline", baseline)?;
    }
    if let gates @ [_, ..] = &outcome.collect_gate_results()[..] {
        object.write_field("gates", &gates)?;
    }
    if let Some(early_stop) = outcome.get_early_stop() {
        object.write_field("early_stop", early_stop)?;
    }
    if let cells @ [_, ..] = &crate::classification::build_classification_json(outcome)[..] {
        object.write_field("classification", &cells)?;
    }
    object.write_field("statistics", &Statistics::from_outcome(outcome))?;
    if let Some(key) = &outcome.group_by {
        let groups = outcome.count_by_group().into_iter().map(|(value, counts)| {
            let mut group = json!(counts);
            group["scored"] = counts.scored().into();
            (value, group)
        });
        object.write_field("groups", &json!({key: groups.collect::<Value>()}))?;
    }
    if outcome.aggregate_repeated_cases().next().is_some() {
        object.write_list("trials", outcome.aggregate_repeated_cases().map(Ok))?;
    }
    object.write_list_with("cases", cases, |json, out| out.write_all(json?.as_bytes()))?;
    object.finish()
}

/// Writes a comparison as one JSON object, in which cases are identified by their keys.
pub fn write_comparison_json(compared: &ComparedRuns<'_>, out: &mut dyn Write) -> io::Result<()> {
    let Comparison { sentence, a, b, overall, cells, groups, pairing } = &compared.comparison;
    let mut object = JsonObjectWriter::new(out);
    object.write_field("format", &COMPARISON_FORMAT_VERSION)?;
    object.write_field("sentence", sentence)?;
    object.write_field("a", &json!({"name": a, "run_id": compared.a.meta.run_id}))?;
    object.write_field("b", &json!({"name": b, "run_id": compared.b.meta.run_id}))?;
    object.write_field("unshared_scorers", &pairing.unshared_scorers)?;
    object.write_field("overall", overall)?;
    object.write_list("cells", cells.iter().map(Ok))?;
    object.write_list("groups", groups.iter().map(Ok))?;

    let convert_pair = |pair: &CasePair| {
        Ok(CasePairJson {
            a: CaseJson::from_trials(compared.trials_a(pair.a)),
            b: CaseJson::from_trials(compared.trials_b(pair.b)),
        })
    };
    object.write_list("regressed", pairing.regressed.iter().map(convert_pair))?;
    object.write_list("fixed", pairing.fixed.iter().map(convert_pair))?;
    object.write_list("changed", pairing.changed.iter().map(convert_pair))?;
    object.write_list("unscored", pairing.unscored.iter().map(convert_pair))?;
    object
        .write_list("only_a", pairing.only_a.iter().map(|case| Ok(CaseJson::from_trials(compared.trials_a(*case)))))?;
    object
        .write_list("only_b", pairing.only_b.iter().map(|case| Ok(CaseJson::from_trials(compared.trials_b(*case)))))?;
    object.finish()
}

/// Writes an experiment as one JSON object, which contains the object of each comparison.
pub fn write_experiment_json(experiment: &Experiment<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut object = JsonObjectWriter::new(out);
    object.write_field("format", &COMPARISON_FORMAT_VERSION)?;
    object.write_field("sentence", &experiment.format_conclusion())?;
    object.write_field("baseline", &experiment.baseline)?;
    object.write_field("dropped", &experiment.dropped)?;
    object.write_field("problems", &experiment.collect_problems())?;
    let treatment = |run| {
        Ok(
            json!({"name": Experiment::get_treatment_name(run), "run_id": run.meta.run_id, "summary": run.outcome.summary}),
        )
    };
    object.write_list("treatments", experiment.runs.iter().map(treatment))?;
    object.write_list_with("comparisons", experiment.comparisons.iter(), write_comparison_json)?;
    object.finish()
}

#[derive(Serialize)]
struct CasePairJson {
    a: CaseJson,
    b: CaseJson,
}

#[derive(Serialize)]
struct CaseJson {
    key: String,
    #[serde(flatten)]
    trials: Counts,
}

impl CaseJson {
    fn from_trials(trials: &[Row]) -> Self {
        Self { key: trials[0].case_key(), trials: trials.iter().map(|row| row.verdict).collect() }
    }
}

/// Streams a JSON object, with one line for each field and each list item.
struct JsonObjectWriter<'a> {
    out: &'a mut dyn Write,
    field_separator: char,
}

impl<'a> JsonObjectWriter<'a> {
    fn new(out: &'a mut dyn Write) -> Self {
        Self { out, field_separator: '{' }
    }

    fn write_key(&mut self, name: &str) -> io::Result<()> {
        write!(self.out, "{}\n\"{name}\": ", std::mem::replace(&mut self.field_separator, ','))
    }

    fn write_field(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.write_key(name)?;
        self.out.write_all(to_json(value).as_bytes())
    }

    fn write_list(&mut self, name: &str, items: impl Iterator<Item = io::Result<impl Serialize>>) -> io::Result<()> {
        self.write_list_with(name, items, |item, out| out.write_all(to_json(&item?).as_bytes()))
    }

    fn write_list_with<T>(
        &mut self,
        name: &str,
        items: impl Iterator<Item = T>,
        write: impl Fn(T, &mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        self.write_key(name)?;
        write!(self.out, "[")?;
        for (index, item) in items.enumerate() {
            writeln!(self.out, "{}", if index == 0 { "" } else { "," })?;
            write(item, self.out)?;
        }
        write!(self.out, "\n]")
    }

    fn finish(self) -> io::Result<()> {
        writeln!(self.out, "\n}}")
    }
}
