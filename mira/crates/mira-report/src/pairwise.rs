//! The terminal, Markdown and JSON reports of a pairwise comparison.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::json;

use crate::sections::Section;
use mira_protocol::pairwise::Preference;
use mira_protocol::text::{pluralize, truncate_text};
use mira_runner::driver::{JudgedPair, PairwiseResults};
use mira_runner::stats::formatting::{format_p_value, format_percent};
use mira_runner::stats::{PairwiseSummary, format_dollars};

const JSON_FORMAT: u32 = 1;
/// Maximum number of lost pairs that the terminal and Markdown reports list.
const MAX_LISTED_LOSSES: usize = 10;

/// The results of a pairwise comparison, with their statistics.
pub struct PairwiseReport<'a> {
    /// The display names of sides A and B.
    names: [&'a str; 2],
    results: &'a PairwiseResults<'a>,
    /// The statistics over all pairs, or `None` if no pair was judged.
    pub overall: Option<PairwiseSummary>,
    /// The statistics of each eval and target of side B.
    cells: Vec<(String, PairwiseSummary)>,
}

impl<'a> PairwiseReport<'a> {
    /// Computes the statistics of `results`, whose sides have the display `names`.
    pub fn new(names: [&'a str; 2], results: &'a PairwiseResults<'a>) -> Self {
        let verdicts = || results.pairs.iter().filter_map(|pair| Some((pair.rows[1], pair.verdict.as_ref().ok()?)));
        let mut by_cell: BTreeMap<_, Vec<_>> = BTreeMap::new();
        verdicts()
            .for_each(|item @ (row, _)| by_cell.entry(format!("{}@{}", row.eval, row.target)).or_default().push(item));
        let cells =
            by_cell.into_iter().filter_map(|(name, verdicts)| Some((name, PairwiseSummary::compute(verdicts)?)));
        Self { names, results, overall: PairwiseSummary::compute(verdicts()), cells: cells.collect() }
    }

    /// Returns the number of pairs that have no verdict.
    pub fn count_unjudged(&self) -> usize {
        self.results.pairs.iter().filter(|pair| pair.verdict.is_err()).count()
    }

    fn build_sections(&self) -> Vec<Section> {
        let [a, b] = self.names;
        let overall = self.overall.iter().filter(|_| self.cells.len() > 1).map(|summary| ("overall", summary));
        let rows =
            self.cells.iter().map(|(name, summary)| (name.as_str(), summary)).chain(overall).map(|(name, summary)| {
                let [win_rate, low, high] = [summary.win_rate, summary.low, summary.high].map(format_percent);
                let counts = [summary.wins, summary.ties, summary.losses].map(|count| count.to_string());
                let agreement = format!("{}/{}", summary.orders_agree, summary.count_pairs());
                [name.to_owned()]
                    .into_iter()
                    .chain(counts)
                    .chain([format!("{win_rate} ({low} to {high})"), agreement])
                    .collect()
            });
        let header = ["eval@target", "wins", "ties", "losses", "win rate (95% interval)", "orders agree"];
        let title = format!("Pairwise comparison of {b} against {a}");
        let totals =
            Section::from_rows(&title, &header, rows).unwrap_or_else(|| Section { title, ..Section::default() });

        let losses = self.results.pairs.iter().filter_map(|JudgedPair { rows, verdict }| {
            let verdict = verdict.as_ref().ok().filter(|verdict| verdict.get_winner() == Preference::A)?;
            Some(vec![rows[1].key(), truncate_text(&verdict.reasons[0], 200)])
        });
        let losses =
            Section::from_rows("First losses", &["trial", "reason (A is output_1)"], losses.take(MAX_LISTED_LOSSES));

        let mut cause_counts: BTreeMap<_, usize> = BTreeMap::new();
        for cause in self.results.pairs.iter().filter_map(|pair| pair.verdict.as_ref().err()) {
            *cause_counts.entry(truncate_text(cause.lines().next().unwrap_or_default(), 300)).or_default() += 1;
        }
        let causes = cause_counts.into_iter().map(|(cause, count)| vec![count.to_string(), cause]);
        let unjudged = Section::from_rows("Pairs without a verdict", &["pairs", "cause"], causes);
        [totals.with_note(self.format_conclusion())].into_iter().chain(losses).chain(unjudged).collect()
    }

    fn format_conclusion(&self) -> String {
        let PairwiseResults { excluded_count, reused_count, spend_usd, cost_unknown, .. } = *self.results;
        let mut text = match &self.overall {
            Some(PairwiseSummary { finding, p_value, .. }) => {
                format!("Finding: {} ({}).", finding.label(), format_p_value(*p_value))
            }
            None => "No pair was judged.".to_owned(),
        };
        text += &format!(" Spent {}{}.", if cost_unknown { "at least " } else { "" }, format_dollars(spend_usd));
        if reused_count > 0 {
            text += &format!(" Reused {}.", pluralize(reused_count, "saved verdict"));
        }
        if excluded_count > 0 {
            text += &format!(" Excluded {} without a judge or a transcript.", pluralize(excluded_count, "pair"));
        }
        text
    }

    /// Writes the terminal report.
    pub fn render_terminal(&self, out: &mut dyn Write) -> io::Result<()> {
        crate::terminal::write_sections(&self.build_sections(), out)
    }

    /// Writes the Markdown report.
    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        crate::markdown::write_sections("pairwise comparison", &self.build_sections(), out)
    }

    /// Writes the JSON report, which includes every pair.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let pairs = self.results.pairs.iter().map(|JudgedPair { rows: [a, b], verdict }| match verdict {
            Ok(verdict) => json!({
                "a": a.key(), "b": b.key(), "winner": verdict.get_winner(), "choices": verdict.choices, "reasons": verdict.reasons,
            }),
            Err(cause) => json!({"a": a.key(), "b": b.key(), "error": cause}),
        });
        let report = json!({
            "format": JSON_FORMAT,
            "a": self.names[0],
            "b": self.names[1],
            "overall": self.overall,
            "cells": self.cells.iter().cloned().collect::<BTreeMap<_, _>>(),
            "unjudged": self.count_unjudged(),
            "excluded": self.results.excluded_count,
            "reused": self.results.reused_count,
            "spend_usd": self.results.spend_usd,
            "cost_unknown": self.results.cost_unknown,
            "pairs": pairs.collect::<Vec<_>>(),
        });
        writeln!(out, "{}", mira_protocol::secrets::to_json_pretty(&report))
    }
}
