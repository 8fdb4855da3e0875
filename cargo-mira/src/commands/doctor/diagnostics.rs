//! Prints and counts the results of the `doctor` checks.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use mira::Exit;
use mira_protocol::text::{pluralize, sanitize_text};

use crate::cli::Verbosity;
use crate::error::{Error, Result};
use crate::output;

#[derive(Default)]
pub struct Diagnostics {
    quiet: bool,
    error_count: usize,
    warning_count: usize,
    exit: Exit,
}

impl Diagnostics {
    pub fn new(verbosity: Verbosity) -> Self {
        Self { quiet: verbosity.quiet, ..Self::default() }
    }

    pub fn print_section(&self, title: &str) {
        if !self.quiet {
            let bold = Style::new().bold();
            print_line(format!("{bold}{title}{bold:#}"));
        }
    }

    /// Runs `check` and reports its error, if any, so that the remaining checks still run.
    pub fn run_check(&mut self, check: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = check(self) {
            self.report_error(error);
        }
    }

    pub fn report_ok(&self, message: impl Display) {
        if !self.quiet {
            print_diagnostic("ok", AnsiColor::Green, message);
        }
    }

    /// Reports a limitation that is not a problem unless the project uses the affected feature.
    pub fn report_note(&self, message: impl Display) {
        if !self.quiet {
            print_diagnostic("note", AnsiColor::Cyan, message);
        }
    }

    pub fn report_fixed(&self, message: impl Display) {
        print_diagnostic("fixed", AnsiColor::Green, message);
    }

    pub fn report_warning(&mut self, message: impl Display) {
        self.warning_count += 1;
        print_diagnostic("warning", AnsiColor::Yellow, message);
    }

    pub fn report_error(&mut self, error: impl Into<Error>) {
        let error = error.into();
        self.error_count += 1;
        self.exit = self.exit.max(error.exit);
        print_diagnostic("error", AnsiColor::Red, error);
    }

    pub fn print_summary(self) -> Exit {
        print_line(format!("\n{}, {}", pluralize(self.error_count, "error"), pluralize(self.warning_count, "warning")));
        self.exit
    }
}

fn print_diagnostic(label: &str, color: AnsiColor, message: impl Display) {
    let style = color.on_default().bold();
    print_line(format!(
        "  {style}{label:<7}{style:#}  {}",
        sanitize_text(&mira_protocol::command_name::adapt_commands(&message.to_string()))
            .replace('\n', "\n           ")
    ));
}

/// Prints `line` and ignores write errors. The exit code still reports failed checks if stdout is closed.
fn print_line(line: String) {
    let _ = output::write_to_stream(anstream::stdout(), |out| writeln!(out, "{line}"));
}
