//! Converts the cases of a run back to dataset rows.

use std::collections::HashMap;
use std::io::{self, Write};

use mira_protocol::secrets::to_json;
use mira_protocol::{RunResult, Sample};
use mira_runner::rules::{Row, Verdict};
use mira_runner::store::SavedRun;

/// Writes a sample per case of `rows` as JSON Lines, with the transcript of its first failed trial, or else of its
/// first. The id is the sample's, or the case key if several cases share that. Returns the number of samples.
pub fn write_dataset_rows(run: &SavedRun, rows: &[&Row], out: &mut dyn Write) -> io::Result<usize> {
    let cases: Vec<_> = rows.chunk_by(|one, next| one.case_key() == next.case_key()).collect();
    let mut case_counts = HashMap::<&str, usize>::new();
    cases.iter().for_each(|trials| *case_counts.entry(&trials[0].sample).or_default() += 1);
    for trials in &cases {
        let row = trials.iter().find(|row| row.verdict == Verdict::Fail).unwrap_or(&trials[0]);
        let id = if case_counts[&*row.sample] == 1 { row.sample.to_string() } else { row.case_key() };
        writeln!(out, "{}", to_json(&build_sample(id, run.read_full_result(row)?)))?;
    }
    Ok(cases.len())
}

fn build_sample(id: String, result: RunResult) -> Sample {
    let RunResult { input, expected, tags, metadata, transcript, .. } = result;
    // A seeded file's content is stored separately only if the subject changed or deleted it.
    let files = transcript
        .seeded_files
        .iter()
        .filter_map(|(path, original)| Some((path.clone(), original.as_ref().or(transcript.files.get(path))?.clone())));
    let (files, attachments) = (files.collect(), transcript.attachments.clone());
    Sample { id, input, expected, tags, metadata, files, attachments, ..Sample::default() }
        .with_imported_transcript(&transcript)
}
