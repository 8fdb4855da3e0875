//! The Markdown report of a history.

use std::io::{self, Write};

use mira_protocol::text::pluralize;

use super::comment::{CommentBuilder, escape_markdown, format_code_span};
use crate::history::{Change, FlakyCase, History, Point, Series, format_sparkline};

const MAX_SPARKLINE_LENGTH: usize = 30;

/// Writes the changes, the latest figures of each series and the flaky cases, in at most 65,536 characters.
pub fn write_history_markdown(history: &History, out: &mut dyn Write) -> io::Result<()> {
    let mut comment = CommentBuilder::default();
    comment.add_paragraph(&format!("## Mira: history of {}", pluralize(history.runs.len(), "run")));
    let changes: Vec<_> =
        history.series.iter().flat_map(|series| series.changes.iter().map(move |change| (series, change))).collect();
    let format_change = |(series, change): &(&Series, &Change)| {
        let description = escape_markdown(&series.format_change(change, &history.runs));
        format!("{} {description}", format_code_span(&series.format_name()))
    };
    if history.series.is_empty() {
        comment.add_paragraph(&format!("{}.", pluralize(history.flaky.len(), "flaky case")));
    } else {
        let format_row = |series: &Series| {
            let (name, trend) = (series.format_name(), format_sparkline(&series.points, MAX_SPARKLINE_LENGTH));
            let latest = series.points.last().into_iter().flat_map(Point::format_cells);
            [format_code_span(&name), format_code_span(&trend)].into_iter().chain(latest).collect()
        };
        let change_count = pluralize(changes.len(), "significant change");
        comment.add_paragraph(&format!("{change_count}. The table shows each row's latest run."));
        let header = [&["eval@target", "trend"][..], &Point::COLUMNS].concat();
        comment.add_table(&header, history.series.iter().map(format_row).collect())?;
    }
    comment.add_list(0.5, "Changes", &changes, format_change, |_| Ok(Vec::new()))?;
    let format_flaky_case = |case: &FlakyCase| {
        let trial_count = pluralize(case.passed + case.failed, "trial");
        format!("{} failed {} of {trial_count}", format_code_span(&case.case_key), case.failed)
    };
    comment.add_list(0.9, "Flaky cases", &history.flaky, format_flaky_case, |_| Ok(Vec::new()))?;
    comment.write_to(out)
}
