//! Splits a single-file study into its manifest and its code, preserving line numbers.

/// The manifest and code of a file. In each, the preceding lines of the file are replaced by blank lines.
#[derive(Debug, PartialEq)]
pub struct ScriptParts {
    pub manifest: Option<String>,
    pub code: String,
}

/// An error in the frontmatter syntax.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FrontmatterError {
    #[error("{line}: this frontmatter is never closed; end it with a line of `{fence}`")]
    Unclosed { line: usize, fence: String },
    #[error("{line}: frontmatter opens with `---` or `---cargo`, alone on its line")]
    InvalidOpeningFence { line: usize },
}

/// Splits `source`. Frontmatter is delimited by two equal fences of three or more dashes, and may follow a `#!` line
/// and blank lines.
pub fn split_source(source: &str) -> Result<ScriptParts, FrontmatterError> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    let lines: Vec<_> = source.split_inclusive('\n').collect();
    let shebang = usize::from(source.starts_with("#!") && !source.starts_with("#!["));
    let first = (shebang..lines.len()).find(|&index| !lines[index].trim().is_empty());
    let Some(open) = first.filter(|&index| lines[index].starts_with("---")) else {
        return Ok(ScriptParts { manifest: None, code: source.to_owned() });
    };
    let info = lines[open].trim_start_matches('-');
    if !matches!(info.trim(), "" | "cargo") {
        return Err(FrontmatterError::InvalidOpeningFence { line: open + 1 });
    }
    let fence = &lines[open][..lines[open].len() - info.len()];
    let close = (open + 1..lines.len())
        .find(|&index| lines[index].trim_end() == fence)
        .ok_or_else(|| FrontmatterError::Unclosed { line: open + 1, fence: fence.to_owned() })?;
    Ok(ScriptParts {
        manifest: Some("\n".repeat(open + 1) + &lines[open + 1..close].concat()),
        code: "\n".repeat(close + 1) + &lines[close + 1..].concat(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn preserves_line_numbers_for_all_prefixes_fences_and_newlines() {
        for start in ["", "\u{feff}", "#!/usr/bin/env cargo\n", "\n \n", "\u{feff}#!/bin/sh\n\n"] {
            for (open, close) in [("---", "---"), ("---cargo", "--- "), ("----- cargo ", "-----")] {
                for newline in ["\n", "\r\n"] {
                    let source =
                        format!("{start}{open}\na = 1\n{close}\nfn main() {{}}\n// ---").replace('\n', newline);
                    let ScriptParts { manifest, code } = split_source(&source).unwrap();
                    let manifest = manifest.unwrap();
                    let line_of = |text: &str, line| text.lines().position(|found| found == line).unwrap();
                    assert_eq!(line_of(&manifest, "a = 1"), line_of(&source, "a = 1"));
                    assert_eq!(line_of(&code, "fn main() {}"), line_of(&source, "fn main() {}"));
                    assert_eq!(manifest.trim(), "a = 1");
                    assert!(code.trim().starts_with("fn main") && code.ends_with("// ---"));
                }
            }
        }
    }

    #[test]
    fn dashes_after_code_are_not_frontmatter() {
        let source = "#![allow(unused)]\nconst RULE: &str = \"\n---\n\";\n";
        assert_eq!(split_source(source), Ok(ScriptParts { manifest: None, code: source.to_owned() }));
    }

    #[test]
    fn malformed_frontmatter_reports_line_number() {
        assert_eq!(
            split_source("\n----\na = 1\n---\n"),
            Err(FrontmatterError::Unclosed { line: 2, fence: "----".to_owned() })
        );
        assert_eq!(split_source("--- [dependencies]\n---\n"), Err(FrontmatterError::InvalidOpeningFence { line: 1 }));
    }
}
