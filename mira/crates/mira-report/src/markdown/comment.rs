//! Builds Markdown that fits in a pull-request comment, with user-provided text escaped.

use std::io::{self, Write};

use crate::causes::truncate_cause;
use mira_protocol::text::{sanitize_line, sanitize_text, truncate_text};

/// GitHub's limit is in characters, so the same number of bytes always fits.
const MAX_COMMENT_BYTES: usize = 65_536;
/// Bytes reserved for headings and for the lines that report omitted entries.
const RESERVED_BYTES: usize = 2_000;
const MAX_NAME_LENGTH: usize = 300;
const MAX_CAUSE_LENGTH: usize = 500;
const MAX_CAUSES: usize = 4;

#[derive(Default)]
pub(super) struct CommentBuilder(String);

impl CommentBuilder {
    /// Adds a paragraph or a heading that is known to be short.
    pub fn add_paragraph(&mut self, text: &str) {
        self.0 += &format!("{}{text}\n", if self.0.is_empty() { "" } else { "\n" });
    }

    /// Adds `entries` until the next would exceed `fraction` of the remaining capacity. Returns the number added.
    pub fn add_entries(
        &mut self,
        fraction: f64,
        entries: impl Iterator<Item = io::Result<String>>,
    ) -> io::Result<usize> {
        let end = self.0.len()
            + ((MAX_COMMENT_BYTES - RESERVED_BYTES).saturating_sub(self.0.len()) as f64 * fraction) as usize;
        let mut added = 0;
        for entry in entries {
            let entry = entry?;
            if self.0.len() + entry.len() >= end {
                break;
            }
            self.0 += &entry;
            self.0.push('\n');
            added += 1;
        }
        Ok(added)
    }

    /// Adds `items` under `title`, unless empty. The first items include their causes; later ones only their names.
    pub fn add_list<T>(
        &mut self,
        fraction: f64,
        title: &str,
        items: &[T],
        name: impl Fn(&T) -> String,
        causes: impl Fn(&T) -> io::Result<Vec<String>>,
    ) -> io::Result<()> {
        self.add_grouped_list(fraction, title, items, |_| 1, name, causes)
    }

    /// Like [`Self::add_list`], but each item stands for `get_size(item)` entries in the counts.
    pub fn add_grouped_list<T>(
        &mut self,
        fraction: f64,
        title: &str,
        items: &[T],
        get_size: impl Fn(&T) -> usize,
        name: impl Fn(&T) -> String,
        causes: impl Fn(&T) -> io::Result<Vec<String>>,
    ) -> io::Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        self.add_paragraph(&format!("### {title} ({})\n", items.iter().map(&get_size).sum::<usize>()));
        let format_with_causes = |item| Ok(format!("- {}{}", name(item), format_code_block(&causes(item)?)));
        let mut listed = self.add_entries(fraction / 2.0, items.iter().map(format_with_causes))?;
        listed += self.add_entries(fraction, items[listed..].iter().map(|item| Ok(format!("- {}", name(item)))))?;
        self.add_omitted_notice(items[listed..].iter().map(get_size).sum());
        Ok(())
    }

    /// Adds a table with names in the first column and right-aligned numbers in the others.
    pub fn add_table(&mut self, header: &[&str], rows: Vec<Vec<String>>) -> io::Result<()> {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let rule = format!("|---|{}", "--:|".repeat(header.len() - 1));
        self.add_paragraph(&format!("| {} |\n{rule}", header.join(" | ")));
        // A pipe ends a cell even within a code span.
        let escaped = |cells: &Vec<String>| Ok(line(cells.iter().map(|cell| cell.replace('|', "\\|")).collect()));
        let listed = self.add_entries(0.25, rows.iter().map(escaped))?;
        self.add_omitted_notice(rows.len() - listed);
        Ok(())
    }

    fn add_omitted_notice(&mut self, omitted_count: usize) {
        if omitted_count > 0 {
            self.add_paragraph(&format!("… and {omitted_count} more; see the HTML report."));
        }
    }

    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(self.0.as_bytes())
    }
}

/// Formats `text` as a code span, in which markup, links and mentions are not interpreted.
pub(super) fn format_code_span(text: &str) -> String {
    let text = sanitize_line(&truncate_text(text, MAX_NAME_LENGTH)).into_owned();
    let fence = build_fence(&text, 1);
    let padding = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Formats a sentence that contains user-provided names on one line, with all markup escaped.
pub(super) fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in sanitize_line(&truncate_text(text, 3 * MAX_NAME_LENGTH)).trim_start().chars() {
        if c.is_ascii_punctuation() && !",.%'=/;?\"".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Formats `causes` as a code block indented for a list item.
fn format_code_block(causes: &[String]) -> String {
    if causes.is_empty() {
        return String::new();
    }
    let mut lines: Vec<_> =
        causes.iter().take(MAX_CAUSES).map(|cause| truncate_cause(cause, MAX_CAUSE_LENGTH)).collect();
    lines.extend((causes.len() > MAX_CAUSES).then(|| format!("… and {} more", causes.len() - MAX_CAUSES)));
    let text = sanitize_text(&lines.join("\n")).into_owned();
    let fence = build_fence(&text, 3);
    format!("\n{fence}\n{}\n{fence}", text.trim_end()).replace('\n', "\n  ")
}

fn build_fence(text: &str, min_length: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(min_length.max(longest_run + 1))
}
