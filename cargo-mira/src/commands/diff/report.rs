//! Compares the behaviour of old and new recordings, and formats the differences.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use mira_protocol::text::{pluralize, sanitize_line, truncate_text};
use mira_proxy::recording::Behaviour;
use similar::{DiffTag, TextDiff};

/// The number of trial keys listed in the heading of a change that several trials share.
const MAX_LISTED_KEYS: usize = 3;
const MAX_CONTEXT_CHARS: usize = 120;
/// The size of the diff in Markdown. GitHub limits a comment to 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// A summary line, and the lines of a unified diff.
pub struct DiffReport {
    summary: String,
    lines: Vec<String>,
}

/// Adjacent removed and added lines.
struct Hunk {
    /// The unchanged line before the hunk.
    context: Option<String>,
    lines: Vec<String>,
}

impl DiffReport {
    /// Compares each pair of an old and a new recording. `None` stands for an added or a removed file.
    pub fn new(git_ref: &str, changes: Vec<(Option<Behaviour>, Option<Behaviour>)>) -> Self {
        let pairs: Vec<_> = changes.iter().filter_map(|(old, new)| old.as_ref().zip(new.as_ref())).collect();
        let diffs = pairs.iter().map(|(old, new)| (new.key.as_str(), find_hunks(&old.lines, &new.lines)));
        let diffs: Vec<_> = diffs.filter(|(_, hunks)| !hunks.is_empty()).collect();
        let mut lines = format_hunks(&diffs);
        let (mut added_count, mut removed_count) = (0, 0);
        for change in &changes {
            let (count, sign, behaviour) = match change {
                (None, Some(new)) => (&mut added_count, "+ added", new),
                (Some(old), None) => (&mut removed_count, "- removed", old),
                _ => continue,
            };
            *count += 1;
            lines.push(format!("{sign} trial {}", behaviour.key));
        }
        let mut summary = format!(
            "Since {git_ref}: behaviour changed in {}; {added_count} added, {removed_count} removed, {} recorded again with no change.",
            pluralize(diffs.len(), "trial"),
            pairs.len() - diffs.len()
        );
        if !diffs.is_empty() {
            let (old, new): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
            summary += &format!(" Model calls: {} → {}.", format_totals(&old), format_totals(&new));
        }
        Self { summary, lines }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for line in &self.lines {
            let style = match line.as_bytes()[0] {
                b'-' => AnsiColor::Red.on_default(),
                b'+' => AnsiColor::Green.on_default(),
                b'@' => Style::new().bold(),
                _ => Style::new(),
            };
            writeln!(out, "{style}{}{style:#}", sanitize_line(line))?;
        }
        writeln!(out, "{}{}", if self.lines.is_empty() { "" } else { "\n" }, sanitize_line(&self.summary))
    }

    /// Writes all recorded text inside one code block. Each line starts with a sign, so none can close the block.
    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "### Recorded behaviour\n\n{}", sanitize_line(&self.summary))?;
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut size = 0;
        let lines = self.lines.iter().map(|line| sanitize_line(line));
        let shown: Vec<_> = lines
            .take_while(|line| {
                size += line.len() + 1;
                size <= MAX_MARKDOWN_BYTES
            })
            .collect();
        writeln!(out, "\n```diff\n{}\n```", shown.join("\n"))?;
        match self.lines.len() - shown.len() {
            0 => Ok(()),
            count => writeln!(
                out,
                "\n{} omitted; run `{} diff` for all.",
                pluralize(count, "line"),
                mira_protocol::command_name::get_command_name()
            ),
        }
    }
}

fn find_hunks(old: &[String], new: &[String]) -> Vec<Hunk> {
    let [old, new] = [old, new].map(|lines| lines.iter().map(String::as_str).collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new);
    let operations = diff.ops().iter().filter(|operation| operation.tag() != DiffTag::Equal);
    let hunks = operations.map(|operation| {
        let removed = old[operation.old_range()].iter().map(|line| format!("- {line}"));
        let added = new[operation.new_range()].iter().map(|line| format!("+ {line}"));
        let context = new[..operation.new_range().start].last();
        let context = context.map(|line| format!("  {}", truncate_text(line, MAX_CONTEXT_CHARS)));
        Hunk { context, lines: removed.chain(added).collect() }
    });
    hunks.collect()
}

/// Formats each hunk that several trials share once, and then the remaining hunks of each trial.
fn format_hunks(diffs: &[(&str, Vec<Hunk>)]) -> Vec<String> {
    let mut keys_by_hunk: HashMap<&[String], Vec<&str>> = HashMap::new();
    for (key, hunks) in diffs {
        for hunk in hunks {
            let keys = keys_by_hunk.entry(&hunk.lines).or_default();
            keys.extend(Some(key).filter(|key| keys.last() != Some(key)));
        }
    }
    let (mut shared_lines, mut own_lines) = (Vec::new(), Vec::new());
    for (key, hunks) in diffs {
        let mut heading = Some(format!("@@ {key} @@"));
        for hunk in hunks {
            // A shared hunk's keys are cleared once it has been formatted.
            let keys = keys_by_hunk.get_mut(hunk.lines.as_slice()).expect("it was inserted above");
            if keys.len() == 1 {
                own_lines.extend(heading.take().into_iter().chain(hunk.context.clone()).chain(hunk.lines.clone()));
            } else if !keys.is_empty() {
                let listed = keys[..keys.len().min(MAX_LISTED_KEYS)].join(", ");
                let ellipsis = if keys.len() > MAX_LISTED_KEYS { ", …" } else { "" };
                shared_lines.push(format!("@@ in {} trials: {listed}{ellipsis} @@", keys.len()));
                shared_lines.extend(hunk.lines.clone());
                keys.clear();
            }
        }
    }
    [shared_lines, own_lines].concat()
}

fn format_totals(behaviours: &[&Behaviour]) -> String {
    let call_count: usize = behaviours.iter().map(|behaviour| behaviour.model_call_count).sum();
    match behaviours.iter().map(|behaviour| behaviour.cost_usd).sum::<Option<f64>>() {
        Some(cost_usd) => format!("{call_count} (${:.4})", cost_usd.abs()),
        None => format!("{call_count} (cost unknown)"),
    }
}
