//! Aligned text tables for terminals.

use std::io::Write;

use mira_protocol::text::sanitize_line;
use tabwriter::TabWriter;

/// Returns one line per row, with columns left-aligned by display width and separated by `gap` spaces.
/// Control characters in cells are escaped.
pub fn format_table(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>, gap: usize) -> Vec<String> {
    let mut writer = TabWriter::new(Vec::new()).minwidth(0).padding(gap);
    for row in rows {
        let cells: Vec<_> = row.into_iter().map(|cell| sanitize_line(&cell).into_owned()).collect();
        writeln!(writer, "{}", cells.join("\t")).expect("writing to a Vec cannot fail");
    }
    let table = writer.into_inner().expect("writing to a Vec cannot fail");
    String::from_utf8_lossy(&table).lines().map(|line| line.trim_end().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn aligns_wide_combining_and_control_characters() {
        let rows = [["日本語", "1", "x"], ["e\u{301}", "", "y"], ["a\tb", "🙂", ""]].map(|row| row.map(str::to_owned));
        assert_eq!(super::format_table(rows, 2), ["日本語  1   x", "e\u{301}           y", "a\\tb    🙂"]);
    }
}
