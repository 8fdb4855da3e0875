//! JSON Lines reports, with one trial result per line.

use std::io::{self, Write};

use mira_protocol::secrets::to_json;
use mira_runner::store::SavedRun;

/// Writes each trial's result as stored in `result.json`, in run order.
pub fn write_jsonl(run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    run.outcome.rows.iter().try_for_each(|row| writeln!(out, "{}", to_json(&run.read_result(row)?)))
}
