//! Status output on stderr: the progress bar, notes and errors.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

use anstyle::AnsiColor;
use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use mira::engine::Event;
use mira::host::{NotificationListener, StudyNotification};
use mira::rules::Plan;
use mira::{Verdict, case_key};
use mira_protocol::command_name::adapt_commands;
use mira_protocol::text::{sanitize_line, sanitize_text, truncate_text};

use crate::cli::Verbosity;

pub fn set_color(choice: clap::ColorChoice) {
    match choice {
        clap::ColorChoice::Auto => {}
        clap::ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        clap::ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
    }
}

pub fn print_error(print_error: &impl Display) {
    let style = AnsiColor::Red.on_default().bold();
    let _ = writeln!(
        anstream::stderr(),
        "{style}error:{style:#} {}",
        sanitize_text(&adapt_commands(&print_error.to_string()))
    );
}

/// Prints `line` to stderr. Write errors are ignored, so that a closed stderr does not abort a run.
pub fn print_note(line: impl Display) {
    print_verbatim(&adapt_commands(&line.to_string()));
}

fn print_verbatim(line: &str) {
    let _ = writeln!(anstream::stderr(), "{}", sanitize_text(line));
}

/// Displays the progress of one run. The bar is drawn only on a terminal.
pub struct ProgressDisplay {
    bar: ProgressBar,
    verbosity: Verbosity,
    failed_count: usize,
    spent_usd: f64,
}

impl ProgressDisplay {
    pub fn new(verbosity: Verbosity) -> Self {
        Self { bar: ProgressBar::hidden(), verbosity, failed_count: 0, spent_usd: 0.0 }
    }

    /// Returns a listener that prints study output above the progress bar.
    pub fn create_listener(&self) -> NotificationListener {
        let (bar, Verbosity { quiet, verbose }) = (self.bar.clone(), self.verbosity);
        Arc::new(move |notice| {
            let line = match notice {
                StudyNotification::Output(line) if !quiet => line.to_owned(),
                StudyNotification::Log(key, message) if verbose => format!("{}: {message}", key.unwrap_or("study")),
                StudyNotification::Event(event) if verbose => {
                    let detail = event.tool.as_ref().or(event.text.as_ref()).map_or("", String::as_str);
                    format!(
                        "{}: {} {detail}",
                        case_key(&event.eval, &event.sample, &event.target, &event.params),
                        event.kind
                    )
                }
                _ => return,
            };
            bar.suspend(|| print_verbatim(line.trim_end()));
        })
    }

    pub fn start(&self, trials: usize) {
        if self.verbosity.quiet {
            return;
        }
        let style = ProgressStyle::with_template("{bar:28.cyan/dim} {pos}/{len} · {msg}{left}");
        self.bar.set_style(style.expect("the template is fixed").with_key("left", write_eta).progress_chars("━╸─"));
        self.bar.set_length(trials as u64);
        self.bar.set_draw_target(ProgressDrawTarget::stderr());
        self.bar.reset();
        self.update_totals();
    }

    pub fn handle_event(&mut self, plan: &Plan, event: &Event<'_>) {
        let print_trial_note = |trial_index, message: String| {
            self.bar.suspend(|| print_note(format!("{}: {message}", sanitize_line(&plan.id(trial_index).key()))))
        };
        match event {
            Event::Slow { trial_index, elapsed: running } => {
                print_trial_note(*trial_index, format!("slow, still running after {} s", running.as_secs()))
            }
            Event::Retrying { trial_index, cause } if self.verbosity.verbose => {
                print_trial_note(*trial_index, format!("will retry: {}", truncate_text(cause, 200)))
            }
            Event::Finished { result, .. } if !self.bar.is_hidden() => {
                self.failed_count += usize::from(result.verdict() == Verdict::Fail);
                self.spent_usd += result.spend_usd();
                self.update_totals();
                self.bar.inc(1);
            }
            _ => {}
        }
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    fn update_totals(&self) {
        let totals = format!("{} failed · ${:.2}", self.failed_count, self.spent_usd);
        // Setting the message redraws the bar, which takes longer than a fast trial.
        if totals != self.bar.message() {
            self.bar.set_message(totals);
        }
    }
}

/// Writes the estimated remaining time, once at least one trial has finished.
fn write_eta(state: &ProgressState, out: &mut dyn std::fmt::Write) {
    if state.pos() > 0 {
        let _ = write!(out, " · {:#} left", HumanDuration(state.eta()));
    }
}
