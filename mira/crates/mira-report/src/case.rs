//! Renders the full details of one case for a terminal.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::detail::{
    ContentDetail, FileChangeDetail, FileDetail, StepDetail, StepMessage, SubagentDetail, ToolCallDetail, TrialDetail,
};
use super::terminal::get_verdict_style;
use mira_protocol::text::{pluralize, sanitize_line, sanitize_text};
use mira_protocol::{RunResult, Source};
use mira_runner::rules::{Counts, Verdict};
use mira_runner::stats::formatting::format_dollars;
use mira_runner::store::SavedRun;

const PLAIN: Style = Style::new();
const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();
const TOOL: Style = AnsiColor::Cyan.on_default();
const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();

/// Writes every trial of `run` in full, with ANSI colour codes. Intended for the run returned by a
/// [`CaseLookup`](mira_runner::store::CaseLookup).
pub fn render_case(run: &SavedRun, out: &mut dyn Write) -> io::Result<()> {
    let mut printer = CasePrinter { out, indent: 0 };
    for case in &run.outcome.cases {
        let rows = run.outcome.get_trials(case);
        for row in rows {
            printer.write_trial(&run.read_full_result(row)?)?;
            writeln!(printer.out)?;
        }
        if rows.len() > 1 {
            let passed = rows.iter().map(|row| row.verdict).collect::<Counts>().passed;
            let summary = format!("{passed} of {} passed", pluralize(rows.len(), "trial"));
            printer.write_verdict(case.verdict, &rows[0].case_key(), &summary)?;
        }
    }
    Ok(())
}

struct CasePrinter<'a> {
    out: &'a mut dyn Write,
    indent: usize,
}

impl CasePrinter<'_> {
    /// Scores are written last, so that they appear next to the shell prompt.
    fn write_trial(&mut self, result: &RunResult) -> io::Result<()> {
        let (detail, transcript) = (TrialDetail::new(result, usize::MAX), &result.transcript);
        let totals = [
            (transcript.timing.duration_ms > 0).then(|| format!("{} ms", transcript.timing.duration_ms)),
            (transcript.usage.cost_usd > 0.0).then(|| format_dollars(transcript.usage.cost_usd)),
            (transcript.tool_calls_count > 0).then(|| pluralize(transcript.tool_calls_count, "tool call")),
        ];
        self.write_verdict(
            result.verdict(),
            &result.key(),
            &totals.into_iter().flatten().collect::<Vec<_>>().join(" · "),
        )?;
        self.with_indent(|p| {
            detail.properties.iter().try_for_each(|(name, value)| p.write_text(DIM, &format!("{name}: {value}")))
        })?;
        self.write_section("input", &result.input, |p, turn| p.write_text(PLAIN, turn))?;
        self.write_section("attachments", &detail.attachments, |p, content| p.write_content(PLAIN, content))?;
        self.write_section("expected", &detail.expected, |p, expected| p.write_text(PLAIN, expected))?;
        self.write_section("steps", (1..).zip(&detail.steps), |p, (number, step)| p.write_step(number, step))?;
        self.write_section("subagents", &detail.subagents, Self::write_subagent)?;
        self.write_section("retrieved", &detail.retrieved, |p, (id, text)| {
            p.write_text(BOLD, id).and_then(|()| p.with_indent(|p| p.write_text(PLAIN, text)))
        })?;
        self.write_section("response", &detail.response, |p, content| p.write_content(PLAIN, content))?;
        self.write_section("files", &detail.files, Self::write_file_change)?;
        for (title, text) in [("events", &detail.events), ("stderr", &detail.stderr)] {
            self.write_section(title, Some(text).filter(|text| !text.is_empty()), |p, text| p.write_text(DIM, text))?;
        }
        self.write_section(if result.skipped { "skipped" } else { "error" }, &detail.error, |p, text| {
            p.write_text(REMOVED, text)
        })?;
        self.write_section("scores", &detail.scores, |p, score| {
            let (mark, style) = match (score.na, score.failed) {
                (true, _) => ("–", DIM),
                (false, true) => ("✗", get_verdict_style(Verdict::Fail)),
                (false, false) => ("✓", get_verdict_style(Verdict::Pass)),
            };
            let value = score.value.map(|value| format!(" {value:.2}")).unwrap_or_default();
            let advisory = if score.advisory { " (advisory)" } else { "" };
            p.write_text(style, &format!("{mark} {}{value}{advisory}", sanitize_line(&score.name)))?;
            p.with_indent(|p| p.write_text(PLAIN, &score.reason))
        })
    }

    fn write_verdict(&mut self, verdict: Verdict, key: &str, note: &str) -> io::Result<()> {
        let style = get_verdict_style(verdict);
        write!(self.out, "{style}[{}]{style:#} {BOLD}{}{BOLD:#}", verdict.label(), sanitize_line(key))?;
        if note.is_empty() { writeln!(self.out) } else { writeln!(self.out, "  {DIM}{note}{DIM:#}") }
    }

    fn write_step(&mut self, number: usize, step: &StepDetail) -> io::Result<()> {
        let (speaker, message) = match &step.message {
            StepMessage::System(message) => ("system", message),
            StepMessage::User(message) => ("user", message),
            StepMessage::Agent(message) => ("agent", message),
        };
        let usage = if step.usage.is_empty() { String::new() } else { format!("  {}", sanitize_line(&step.usage)) };
        writeln!(self.out, "{:1$}{BOLD}{number}. {speaker}{BOLD:#}{DIM}{usage}{DIM:#}", "", self.indent)?;
        self.with_indent(|p| {
            step.reasoning
                .iter()
                .try_for_each(|reasoning| p.write_text(DIM.italic(), &format!("thinking: {reasoning}")))?;
            p.write_content(PLAIN, message)?;
            step.calls.iter().try_for_each(|call| p.write_tool_call(call))
        })
    }

    fn write_tool_call(&mut self, call: &ToolCallDetail) -> io::Result<()> {
        call.tool.iter().try_for_each(|tool| self.write_text(TOOL, &format!("→ {}", sanitize_line(tool))))?;
        self.with_indent(|p| {
            for (name, value) in &call.arguments {
                let separator = if name.is_empty() { "" } else { ": " };
                p.write_text(PLAIN, &format!("{name}{separator}{}", value.replace('\n', "\n  ")))?;
            }
            call.subagents.iter().try_for_each(|subagent| p.write_subagent(subagent))
        })?;
        let Some(result) = &call.result else { return Ok(()) };
        self.write_text(TOOL, "← result")?;
        self.with_indent(|p| p.write_content(DIM, result))
    }

    fn write_subagent(&mut self, subagent: &SubagentDetail) -> io::Result<()> {
        self.write_text(TOOL, &format!("subagent {}", sanitize_line(&subagent.name)))?;
        self.with_indent(|p| {
            (1..).zip(&subagent.steps).try_for_each(|(number, step)| p.write_step(number, step))?;
            subagent.subagents.iter().try_for_each(|subagent| p.write_subagent(subagent))
        })
    }

    fn write_content(&mut self, style: Style, content: &ContentDetail) -> io::Result<()> {
        match content {
            ContentDetail::Text(text) => self.write_text(style, text),
            ContentDetail::Media { media_type, source: Source::Uri(uri) } => {
                self.write_text(DIM, &format!("[{media_type}: {uri}]"))
            }
            ContentDetail::Media { media_type, .. } => self.write_text(
                DIM,
                &format!("[{media_type}: `{} view` shows it]", mira_protocol::command_name::get_command_name()),
            ),
            ContentDetail::Parts(parts) => parts.iter().try_for_each(|part| self.write_content(style, part)),
        }
    }

    fn write_file_change(&mut self, file: &FileDetail) -> io::Result<()> {
        let (status, text) = match &file.change {
            FileChangeDetail::Changed(diff) => ("changed", &**diff),
            FileChangeDetail::Written(text) => ("written", &**text),
            FileChangeDetail::Deleted(_) => ("deleted", ""),
            FileChangeDetail::Unchanged(_) => ("unchanged", ""),
        };
        self.write_text(BOLD, &format!("{} ({status})", sanitize_line(&file.path)))?;
        let style = |line: &str| match (&file.change, line.chars().next()) {
            (FileChangeDetail::Changed(_), Some('+')) => ADDED,
            (FileChangeDetail::Changed(_), Some('-')) => REMOVED,
            (FileChangeDetail::Changed(_), Some('@')) => TOOL,
            _ => PLAIN,
        };
        self.with_indent(|p| text.lines().try_for_each(|line| p.write_lines(style(line), [line])))
    }

    /// Writes `title` and `items`, or nothing if `items` is empty.
    fn write_section<T>(
        &mut self,
        title: &str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            writeln!(self.out, "\n{BOLD}── {title} ──{BOLD:#}")?;
        }
        self.with_indent(|printer| items.try_for_each(|item| write(printer, item)))
    }

    fn with_indent(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.indent += 2;
        let written = write(self);
        self.indent -= 2;
        written
    }

    fn write_text(&mut self, style: Style, text: &str) -> io::Result<()> {
        self.write_lines(style, mira_protocol::secrets::mask(text).lines())
    }

    fn write_lines<'t>(&mut self, style: Style, lines: impl IntoIterator<Item = &'t str>) -> io::Result<()> {
        let indent = self.indent;
        lines
            .into_iter()
            .try_for_each(|line| writeln!(self.out, "{:indent$}{style}{}{style:#}", "", sanitize_text(line)))
    }
}
