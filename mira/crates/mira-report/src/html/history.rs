//! The history page, which `history.js` renders.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mira_runner::store::RunDirectory;
use serde_json::json;

use super::assets::HISTORY_VIEWER;
use super::page::PageWriter;
use crate::history::{History, HistoryRun, Series};

const MAX_FLAKY_CASES: usize = 1_000;

/// Writes the HTML page of `history`. `make_relative` converts the path of a run's report to one relative to the page.
pub fn write_history_html(
    history: &History,
    make_relative: impl Fn(&Path) -> Option<PathBuf>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let [_, page_name] = RunDirectory::REPORT_FILES;
    let get_link_segments = |run: &HistoryRun| {
        let path = make_relative(&Some(run.directory.path().join(page_name)).filter(|path| path.is_file())?)?;
        Some(path.iter().map(|segment| segment.to_string_lossy().into_owned()).collect::<Vec<_>>())
    };
    let describe_changes = |series: &Series| {
        series.changes.iter().map(|change| series.format_change(change, &history.runs)).collect::<Vec<_>>()
    };
    let data = json!({
        "runs": history.runs,
        "links": history.runs.iter().map(get_link_segments).collect::<Vec<_>>(),
        "change_descriptions": history.series.iter().map(describe_changes).collect::<Vec<_>>(),
        "flaky": history.flaky[..history.flaky.len().min(MAX_FLAKY_CASES)],
        "flaky_count": history.flaky.len(),
    });
    let mut page = PageWriter::begin_document(out, HISTORY_VIEWER.build_template(false))?;
    page.write_block("history", &data)?;
    page.write_block("series", &history.series)?;
    page.finish()
}
