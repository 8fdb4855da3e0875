//! Formatting of statistics, shared by all reports. User-supplied names in the output are not escaped.

use super::{Comparison, Contrast, Difference, Direction, Finding, MeasureChange, MeasureKind, MetricChange, PassRate};
use crate::rules::format_number;
use mira_protocol::text::{pluralize, truncate_text};

/// Maximum number of names listed in a sentence.
const MAX_LISTED_NAMES: usize = 3;

/// Formats `fraction` as `42.0%`. Only 0 and 1 are shown as 0% and 100%.
pub fn format_percent(fraction: f64) -> String {
    let shown = if fraction > 1e-9 && fraction < 1.0 - 1e-9 { fraction.clamp(0.001, 0.999) } else { fraction };
    format!("{:.1}%", shown * 100.0)
}

/// Formats the confidence interval of `rate`: `32.3% to 52.4%`.
pub fn format_interval(rate: &PassRate) -> String {
    format!("{} to {}", format_percent(rate.low), format_percent(rate.high))
}

/// Formats a difference of rates in percentage points: `+17.2`.
pub fn format_points(difference: f64) -> String {
    match difference.abs() {
        ..1e-9 => "0.0".to_owned(),
        size => format!("{}{}", if difference < 0.0 { '-' } else { '+' }, format_unsigned_points(size)),
    }
}

/// Formats a magnitude in percentage points: `17.2`, or `0.006` if one decimal would round to zero.
pub fn format_unsigned_points(size: f64) -> String {
    format!("{:.*}", if size < 0.0005 { 3 } else { 1 }, size * 100.0)
}

/// Formats the confidence interval of `difference` in percentage points: `+14.4 to +20.0`.
pub fn format_points_interval(difference: &Difference) -> String {
    format!("{} to {}", format_points(difference.low), format_points(difference.high))
}

/// Formats a p-value: `p = 0.03125`, `p = 0.5` or `p < 0.0001`.
pub fn format_p_value(p: f64) -> String {
    if p < 0.0001 {
        return "p < 0.0001".to_owned();
    }
    let digits = format!("{p:.*}", if p < 0.1 { 5 } else { 2 });
    format!("p = {}", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// Formats an amount such as `$0.0042`, with six decimals for amounts below $0.001.
pub fn format_dollars(usd: f64) -> String {
    format!("${usd:.*}", if usd > 0.0 && usd < 0.001 { 6 } else { 4 })
}

/// Formats a duration in milliseconds: `850ms` or `12.5s`.
pub fn format_duration(ms: f64) -> String {
    if ms < 1_000.0 { format!("{ms:.0}ms") } else { format!("{:.1}s", ms / 1_000.0) }
}

/// Formats a change as `$0.0040 → $0.0050 (+25%)`. `format_value` is [`format_dollars`] or [`format_duration`].
pub fn format_metric_change(MetricChange { a, b }: MetricChange, format_value: fn(f64) -> String) -> String {
    let (before, after) = (format_value(a), format_value(b));
    if before == after {
        return before;
    }
    let relative = if a > 0.0 { format!(" ({:+.0}%)", (b / a - 1.0) * 100.0) } else { String::new() };
    format!("{before} → {after}{relative}")
}

/// Formats the means of `change` in its unit, such as `0.85 → 0.26` or `$0.0040 → $0.0050 (+25%)`.
pub fn format_measure_change(change: &MeasureChange) -> String {
    let means = MetricChange { a: change.a, b: change.b };
    match change.kind {
        MeasureKind::Cost => format_metric_change(means, format_dollars),
        MeasureKind::Latency => format_metric_change(means, format_duration),
        MeasureKind::Tokens => format_metric_change(means, format_number),
        MeasureKind::Scorer | MeasureKind::Metric => format!("{} → {}", format_number(means.a), format_number(means.b)),
    }
}

/// Returns a sentence, preceded by a space, that lists the significant changes of scorers, metrics, cost and latency.
pub(super) fn format_significant_measures(overall: &Contrast, cells: &[Contrast]) -> String {
    let is_significant = |change: &&MeasureChange| change.finding != Direction::Undecided && !change.equals_pass_rate;
    let format_change =
        |change: &MeasureChange| format!("{} {}", truncate_text(&change.name, 60), format_measure_change(change));
    let overall_changes: Vec<_> = overall.measures.iter().filter(is_significant).collect();
    let mut changes: Vec<_> = overall_changes.iter().map(|change| format_change(change)).collect();
    for cell in cells {
        let is_new = |change: &&MeasureChange| overall_changes.iter().all(|other| other.name != change.name);
        let cell_changes = cell.measures.iter().filter(is_significant).filter(is_new);
        changes.extend(cell_changes.map(|change| format!("{} on {}", format_change(change), cell.format_name())));
    }
    if changes.is_empty() {
        String::new()
    } else {
        format!(" Significant changes: {}.", format_name_list(changes.into_iter()))
    }
}

/// Describes the minimum change that is detectable with the samples of `difference`.
pub fn format_detectable_change(difference: &Difference) -> String {
    let samples = pluralize(difference.samples, "sample");
    match difference.detectable {
        Some(change) => {
            format!("{samples} can show a change of about {} points or more", format_unsigned_points(change))
        }
        None => format!("{samples} cannot show a change of any size"),
    }
}

pub(super) fn format_name(eval: Option<&str>, target: Option<&str>, group: Option<&str>) -> String {
    match (eval, target) {
        (Some(eval), Some(target)) => format!("{eval}@{target}"),
        _ => eval.or(target).or(group).unwrap_or("overall").to_owned(),
    }
}

/// Formats `56.3% against 39.0% on 1319 cases (+17.2 points, 95% interval +14.4 to +20.0, p < 0.0001)`.
pub(super) fn format_test_result(difference: &Difference, test: &str, p: f64) -> String {
    let corrected = if difference.comparisons > 1 { "corrected " } else { "" };
    let sequential = if difference.sequential { "sequential " } else { "" };
    format!(
        "{} against {} on {} ({} points, 95% interval {}, {corrected}{sequential}{test}{})",
        format_percent(difference.rate_b),
        format_percent(difference.rate_a),
        pluralize(difference.cases, "case"),
        format_points(difference.value),
        format_points_interval(difference),
        format_p_value(p)
    )
}

/// Joins the first [`MAX_LISTED_NAMES`] names, followed by the number of omitted names.
pub(super) fn format_name_list(names: impl ExactSizeIterator<Item = String>) -> String {
    let omitted_count = names.len().saturating_sub(MAX_LISTED_NAMES);
    let named = names.take(MAX_LISTED_NAMES).collect::<Vec<_>>().join(", ");
    if omitted_count == 0 { named } else { format!("{named} and {omitted_count} more") }
}

pub(super) fn format_comparison_summary(a: &str, b: &str, overall: &Difference, cells: &[Contrast]) -> String {
    let exceptions = [Finding::Worse, Finding::Better].into_iter().filter(|finding| *finding != overall.finding);
    let exceptions = exceptions.filter_map(|finding| {
        let cells: Vec<_> = cells.iter().filter(|cell| cell.difference.finding == finding).collect();
        let names = cells.iter().map(|cell| cell.format_name());
        (!cells.is_empty()).then(|| format!("{} on {}", finding.label(), format_name_list(names)))
    });
    let (exceptions, evidence) =
        (exceptions.collect::<Vec<_>>().join(", and "), format_test_result(overall, "", overall.p_adjusted));
    match (overall.finding, exceptions.as_str()) {
        (Finding::Undecided, "") => {
            format!(
                "It is undecided whether {b} differs from {a}: {evidence}, and {}.",
                format_detectable_change(overall)
            )
        }
        (Finding::Undecided, _) => format!("Against {a}, {b} is {exceptions}, and undecided overall: {evidence}."),
        (finding, "") => format!("{b} is {} than {a}: {evidence}.", finding.label()),
        (finding, _) => format!("{b} is {} than {a} overall, but {exceptions}: {evidence}.", finding.label()),
    }
}

/// Summarizes which treatments in `comparisons` are significantly better or worse than `baseline`.
pub fn format_treatment_summary(baseline: &str, mut comparisons: Vec<&Comparison>) -> String {
    comparisons.sort_by(|one, other| other.overall.difference.value.total_cmp(&one.overall.difference.value));
    let found =
        |finding| comparisons.iter().filter(|one| one.overall.difference.finding == finding).collect::<Vec<_>>();
    let names = |comparisons: &[&&Comparison]| format_name_list(comparisons.iter().map(|one| one.b.clone()));
    let (better, worse) = (found(Finding::Better), found(Finding::Worse));
    let summary = match better[..] {
        [] if comparisons.is_empty() => format!("No treatment could be compared with {baseline}"),
        [] => format!("No treatment is shown to be better than {baseline}"),
        [best, ..] => {
            let (name, gain) = (&best.b, format_points(best.overall.difference.value));
            match better.len() {
                1 => format!("{name} is better than {baseline} ({gain} points)"),
                _ => format!("{} are better than {baseline}, {name} by the most ({gain} points)", names(&better)),
            }
        }
    };
    match worse.len() {
        0 => format!("{summary}."),
        1 => format!("{summary}, and {} is worse.", names(&worse)),
        _ => format!("{summary}, and {} are worse.", names(&worse)),
    }
}
