//! `report.html`: a single file of at most 25 MB, containing the viewer (`viewer/`) and a run or a comparison.

mod assets;
mod history;
mod index;
mod overview;
mod page;
mod trials;

use std::io::{self, Read, Write};

use self::assets::REPORT_VIEWER;
pub use self::history::write_history_html;
use self::index::IndexEntry;
use self::page::{PageFormat, PageWriter};
use self::trials::{DetailLevel, EncodedTrial, PageTrial, TrialBlockWriter};
use super::{ComparedRuns, json};
use crate::compared_runs::DifferingCases;
use crate::sections::Section;
use mira_protocol::secrets::to_json;
use mira_runner::rules::Verdict;
use mira_runner::stats::CasePair;
use mira_runner::store::{SavedRun, map_in_parallel};

/// Writes the HTML report of `run`. If not all transcripts fit, those of failures take priority.
pub fn write_html(run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    write_html_with_sections(run, Vec::new(), out)
}

/// Like [`write_html`], with `sections` at the top of the overview.
pub(crate) fn write_html_with_sections(run: &SavedRun, sections: Vec<Section>, out: &mut dyn Write) -> io::Result<()> {
    write_run_page(run, sections, PageWriter::begin(out, PageFormat::Static)?, false, None)
}

/// Like [`write_html`], but while `is_running` is set the page polls the relative URL `data` for updates.
pub fn write_live_html(run: &SavedRun, is_running: bool, out: &mut dyn Write) -> io::Result<()> {
    write_run_page(run, Vec::new(), PageWriter::begin(out, PageFormat::Live)?, is_running, None)
}

/// Writes the response to a request from a page that [`write_live_html`] wrote.
pub fn write_live_update(run: &SavedRun, is_running: bool, out: &mut dyn Write) -> io::Result<()> {
    write_run_page(run, Vec::new(), PageWriter::begin(out, PageFormat::LiveUpdate)?, is_running, None)
}

/// Writes the output of [`write_json`](super::write_json) and [`write_html`], faster than calling both.
pub fn write_json_and_html(run: &SavedRun, json: &mut dyn Write, html: &mut dyn Write) -> io::Result<()> {
    write_run_page(run, Vec::new(), PageWriter::begin(html, PageFormat::Static)?, false, Some(json))
}

/// Writes the HTML report of a comparison, which lists the cases that differ, each with the trials of both sides.
pub fn write_comparison_html(compared: &ComparedRuns, out: &mut dyn Write) -> io::Result<()> {
    let pairing = &compared.comparison.pairing;
    let (mut entries, mut next_id) = (Vec::new(), 0);
    let mut add = |status, a: Option<usize>, b: Option<usize>| {
        let sides = [a.map(|case| compared.trials_a(case)), b.map(|case| compared.trials_b(case))];
        let sides = sides.map(Option::unwrap_or_default);
        entries.push(IndexEntry { first_id: next_id, status, sides });
        next_id += sides[0].len() + sides[1].len();
    };
    let DifferingCases { regressed, fixed, improved, lower, higher } = compared.classify_differences();
    for (status, pairs) in [
        ("regressed", &regressed),
        ("fixed", &fixed),
        ("improved", &improved),
        ("lower", &lower),
        ("higher", &higher),
        ("changed", &pairing.changed),
        ("unscored", &pairing.unscored),
    ] {
        pairs.iter().for_each(|CasePair { a, b }| add(status, Some(*a), Some(*b)));
    }
    pairing.only_a.iter().for_each(|case| add("only_a", Some(*case), None));
    pairing.only_b.iter().for_each(|case| add("only_b", None, Some(*case)));

    let mut page = PageWriter::begin(out, PageFormat::Static)?;
    page.write_block("overview", &overview::build_comparison_overview(compared))?;
    let listed_count = index::write_index(&mut page, &entries)?;
    let selected = collect_trials(&entries[..listed_count], [compared.a, compared.b]);
    let level = DetailLevel::default();
    let mut trials = TrialBlockWriter::begin(page, &level, selected.len())?;
    write_trials(&selected, &level, &mut trials)?;
    trials.finish(entries.len() - listed_count)
}

/// Returns whether `page` was written with this version of the viewer.
pub fn is_current_html(mut page: impl Read) -> bool {
    let opening = REPORT_VIEWER.build_template(false).opening.into_bytes();
    let mut actual = vec![0; opening.len()];
    page.read_exact(&mut actual).is_ok() && actual == opening
}

fn write_run_page(
    run: &SavedRun,
    sections: Vec<Section>,
    mut page: PageWriter,
    is_running: bool,
    json: Option<&mut dyn Write>,
) -> io::Result<()> {
    let (outcome, mut entries) = (&run.outcome, Vec::new());
    for (verdict, status) in
        [(Verdict::Fail, "fail"), (Verdict::Na, "na"), (Verdict::Pass, "pass"), (Verdict::Skip, "skip")]
    {
        let cases = outcome.cases.iter().filter(|case| case.verdict == verdict);
        entries.extend(cases.map(|case| IndexEntry {
            first_id: case.rows.start,
            status,
            sides: [outcome.get_trials(case), &[]],
        }));
    }
    page.write_block("overview", &overview::build_run_overview(run, sections, is_running))?;
    let listed_count = index::write_index(&mut page, &entries)?;
    let (mut prioritized, unlisted_count) =
        (collect_trials(&entries[..listed_count], [run, run]), entries.len() - listed_count);
    drop(entries);

    let level = DetailLevel::default();
    let mut trials = TrialBlockWriter::begin(page, &level, prioritized.len())?;
    let mut remaining: Vec<_> =
        prioritized.extract_if(.., |it| matches!(it.row.verdict, Verdict::Pass | Verdict::Skip)).collect();
    remaining.sort_by_key(|trial| trial.id);
    write_trials(&prioritized, &level, &mut trials)?;
    let Some(json) = json else {
        write_trials(&remaining, &level, &mut trials)?;
        return trials.finish(unlisted_count);
    };

    // The remaining trials are in the same order as the JSON report, so each result is read once for both.
    let read = |id: usize| {
        let result = run.read_result(&outcome.rows[id])?;
        let trial = remaining.binary_search_by_key(&id, |trial| trial.id).ok().map(|index| remaining[index]);
        Ok((to_json(&result), trial, trial.and_then(|trial| level.encode_trial(trial, result))))
    };
    let bytes = |read: &io::Result<(String, _, _)>| {
        read.as_ref().map_or(0, |(json, _, line)| json.len() + get_encoded_size(line))
    };
    map_in_parallel(outcome.rows.len(), read, bytes, |results| {
        let cases = results.map(|read| {
            let (json, trial, line) = read?;
            trial.map_or(Ok(()), |trial| trials.write_trial(trial, line)).map(|()| json)
        });
        json::write_json_with_cases(run, cases, json)
    })?;
    trials.finish(unlisted_count)
}

fn collect_trials<'a>(entries: &[IndexEntry<'a>], runs: [&'a SavedRun; 2]) -> Vec<PageTrial<'a>> {
    let get_entry_trials = |entry: &IndexEntry<'a>| {
        let rows = runs.into_iter().zip(entry.sides).flat_map(|(run, rows)| rows.iter().map(move |row| (run, row)));
        (entry.first_id..).zip(rows).map(|(id, (run, row))| PageTrial { id, run, row })
    };
    entries.iter().flat_map(get_entry_trials).collect()
}

/// Writes the `selected` trials until the page is full.
fn write_trials(selected: &[PageTrial], level: &DetailLevel, trials: &mut TrialBlockWriter) -> io::Result<()> {
    let read = |index: usize| {
        let trial = selected[index];
        Ok(level.encode_trial(trial, trial.run.read_result(trial.row)?))
    };
    let get_heap_size = |line: &io::Result<_>| line.as_ref().map_or(0, get_encoded_size);
    map_in_parallel(selected.len(), read, get_heap_size, |lines| {
        let selected = selected.iter().take_while(|_| level.has_capacity());
        selected.zip(lines).try_for_each(|(trial, line)| trials.write_trial(*trial, line?))
    })
}

fn get_encoded_size(line: &Option<EncodedTrial>) -> usize {
    line.as_ref().map_or(0, |line| line.json.len())
}
