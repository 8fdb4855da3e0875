//! The gate rule language: `FIGURE COMPARATOR THRESHOLD [where tag = TAG,…]`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::selection::Globs;

/// Absorbs the rounding error of thresholds such as 0.7, which have no exact floating-point representation.
const RELATIVE_TOLERANCE: f64 = 1e-12;

/// A condition on the results of one eval on one target, such as `p95(latency_ms) <= 2000`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GateRule {
    text: String,
    pub(crate) figure: Figure,
    /// How the figure is compared with the baseline's; `None` if the rule is about the figure itself.
    pub(crate) change: Option<ChangeKind>,
    pub(crate) comparator: Comparator,
    pub(crate) threshold: f64,
    /// The rule applies to the samples with any of these tags, or to all samples if this is empty.
    pub(crate) tags: Vec<String>,
}

/// A rule of `mira.toml`, and the evals and targets that it applies to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScopedGate {
    /// The rule.
    pub rule: GateRule,
    /// Glob patterns of eval names; empty for all evals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evals: Vec<String>,
    /// Glob patterns of target labels; empty for all targets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
}

/// A number computed from a set of cases.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Figure {
    PassRate,
    Aggregate(Aggregation, Quantity),
    Classification(ClassificationFigure),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aggregation {
    Mean,
    Sum,
    Min,
    Max,
    Percentile(usize),
}

/// A value of each trial.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Quantity {
    Score,
    LatencyMs,
    CostUsd,
    Tokens,
    /// The value of the scorer or the metric with this name.
    Named(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ClassificationFigure {
    Accuracy,
    MacroF1,
    Precision(String),
    Recall(String),
    F1(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChangeKind {
    /// The figure minus the baseline's.
    Absolute,
    /// The absolute change divided by the magnitude of the baseline's figure.
    Relative,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Comparator {
    AtLeast,
    Above,
    AtMost,
    Below,
}

/// The reason why a text is not a gate rule.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message describes its variant")]
pub enum GateRuleError {
    #[error("a gate rule needs `>=`, `>`, `<=` or `<`, as in `mean(quality) >= 0.7`; quote it in a shell")]
    MissingComparator,
    #[error("the threshold `{0}` is not a number; write it without a unit, as in `2000`, `0.7` or `20%`")]
    InvalidThreshold(String),
    #[error(
        "`{0}` is not a figure; write pass_rate, accuracy or macro_f1; mean, sum, min, max, p50, p90, p95 or p99 of a \
         name, as in `mean(quality)`; precision, recall or f1 of a class; or `change(…)` of one of those"
    )]
    UnknownFigure(String),
    #[error("this figure is from 0 to 1, and the threshold is {0}; write a fraction or a percentage, as in `90%`")]
    ThresholdOutOfRange(f64),
    #[error("a percentage of cost, latency or tokens needs `change(…)`, as in `change(mean(cost_usd)) <= 20%`")]
    PercentageWithoutChange,
    #[error("`where{0}` is not a slice; write `where tag = NAME`")]
    InvalidSlice(String),
    #[error("the rule has a `where` clause and the gate has a `tag`; keep one of them")]
    DuplicateSlice,
}

impl FromStr for GateRule {
    type Err = GateRuleError;

    fn from_str(text: &str) -> Result<Self, GateRuleError> {
        let text = text.trim();
        // A scorer's name can contain any character, so the rule is split at its last comparator.
        let (left, right) = text.split_at(text.rfind(['<', '>']).ok_or(GateRuleError::MissingComparator)?);
        let (comparator, right) = match (right.starts_with('>'), right[1..].strip_prefix('=')) {
            (true, Some(right)) => (Comparator::AtLeast, right),
            (true, None) => (Comparator::Above, &right[1..]),
            (false, Some(right)) => (Comparator::AtMost, right),
            (false, None) => (Comparator::Below, &right[1..]),
        };
        let (threshold, tags) = match right.split_once("where") {
            Some((threshold, slice)) => (threshold.trim(), parse_slice(slice)?),
            None => (right.trim(), Vec::new()),
        };
        let is_percentage = threshold.ends_with('%');
        let number = threshold.strip_suffix('%').unwrap_or(threshold).trim_end().parse::<f64>().ok();
        let number = number.filter(|number| number.is_finite());
        let number = number.ok_or_else(|| GateRuleError::InvalidThreshold(threshold.to_owned()))?;
        let threshold = if is_percentage { number / 100.0 } else { number };

        let (figure, change) = match split_call(left) {
            Some(("change", figure)) if is_percentage => (parse_figure(figure)?, Some(ChangeKind::Relative)),
            Some(("change", figure)) => (parse_figure(figure)?, Some(ChangeKind::Absolute)),
            _ => (parse_figure(left)?, None),
        };
        match (&figure, change) {
            (Figure::Aggregate(_, Quantity::CostUsd | Quantity::LatencyMs | Quantity::Tokens), None)
                if is_percentage =>
            {
                Err(GateRuleError::PercentageWithoutChange)
            }
            (Figure::PassRate | Figure::Classification(_), None) if !(0.0..=1.0).contains(&threshold) => {
                Err(GateRuleError::ThresholdOutOfRange(threshold))
            }
            (Figure::PassRate | Figure::Classification(_), Some(ChangeKind::Absolute)) if threshold.abs() > 1.0 => {
                Err(GateRuleError::ThresholdOutOfRange(threshold))
            }
            _ => Ok(Self { text: text.to_owned(), figure, change, comparator, threshold, tags }),
        }
    }
}

/// Splits `function(argument)` into its trimmed parts. The argument is not empty.
fn split_call(text: &str) -> Option<(&str, &str)> {
    let (function, argument) = text.trim().strip_suffix(')')?.split_once('(')?;
    Some((function.trim(), argument.trim())).filter(|(_, argument)| !argument.is_empty())
}

fn parse_figure(text: &str) -> Result<Figure, GateRuleError> {
    let (function, name) = split_call(text).unwrap_or((text.trim(), ""));
    let unquoted = ['"', '\''].into_iter().find_map(|quote| name.strip_prefix(quote)?.strip_suffix(quote));
    let aggregate = |aggregation| {
        let quantity = match name {
            "score" => Quantity::Score,
            "latency_ms" => Quantity::LatencyMs,
            "cost_usd" => Quantity::CostUsd,
            "tokens" => Quantity::Tokens,
            _ => Quantity::Named(unquoted.unwrap_or(name).to_owned()),
        };
        Figure::Aggregate(aggregation, quantity)
    };
    let class = || unquoted.unwrap_or(name).to_owned();
    Ok(match (function, name.is_empty()) {
        ("pass_rate", true) => Figure::PassRate,
        ("accuracy", true) => Figure::Classification(ClassificationFigure::Accuracy),
        ("macro_f1", true) => Figure::Classification(ClassificationFigure::MacroF1),
        ("precision", false) => Figure::Classification(ClassificationFigure::Precision(class())),
        ("recall", false) => Figure::Classification(ClassificationFigure::Recall(class())),
        ("f1", false) => Figure::Classification(ClassificationFigure::F1(class())),
        ("mean", false) => aggregate(Aggregation::Mean),
        ("sum", false) => aggregate(Aggregation::Sum),
        ("min", false) => aggregate(Aggregation::Min),
        ("max", false) => aggregate(Aggregation::Max),
        ("p50", false) => aggregate(Aggregation::Percentile(50)),
        ("p90", false) => aggregate(Aggregation::Percentile(90)),
        ("p95", false) => aggregate(Aggregation::Percentile(95)),
        ("p99", false) => aggregate(Aggregation::Percentile(99)),
        _ => return Err(GateRuleError::UnknownFigure(text.trim().to_owned())),
    })
}

/// Parses the text after `where`.
fn parse_slice(slice: &str) -> Result<Vec<String>, GateRuleError> {
    let tags = slice.split_once('=').filter(|(key, _)| key.trim() == "tag").map_or("", |(_, tags)| tags);
    let tags: Vec<_> = tags.split(',').map(|tag| tag.trim().to_owned()).collect();
    if tags.iter().any(String::is_empty) { Err(GateRuleError::InvalidSlice(slice.to_owned())) } else { Ok(tags) }
}

impl GateRule {
    /// Returns whether the rule compares the run with a baseline.
    pub fn needs_baseline(&self) -> bool {
        self.change.is_some()
    }

    /// Returns the rule for the samples that have any of `tags`. An empty list leaves it unchanged.
    pub fn restrict_to_tags(self, tags: &[String]) -> Result<Self, GateRuleError> {
        match (&self.tags[..], tags) {
            (_, []) => Ok(self),
            ([], _) => format!("{self} where tag = {}", tags.join(",")).parse(),
            _ => Err(GateRuleError::DuplicateSlice),
        }
    }

    /// Returns whether the rule applies to a sample that has `tags`.
    pub fn selects_sample(&self, tags: &[String]) -> bool {
        self.tags.is_empty() || tags.iter().any(|tag| self.tags.contains(tag))
    }

    /// Returns whether `value`, the figure or its change, satisfies the rule.
    pub fn accepts_value(&self, value: f64) -> bool {
        let (excess, tolerance) = (value - self.threshold, RELATIVE_TOLERANCE * self.threshold.abs().max(1.0));
        match self.comparator {
            Comparator::AtLeast => excess >= -tolerance,
            Comparator::Above => excess > tolerance,
            Comparator::AtMost => excess <= tolerance,
            Comparator::Below => excess < -tolerance,
        }
    }
}

impl ScopedGate {
    /// Returns whether the gate applies to the eval `name`, which may be qualified by its study's name.
    pub fn selects_eval(&self, name: &str) -> bool {
        let globs = Globs::new(&self.evals);
        globs.matches(name) || name.split_once("::").is_some_and(|(_, name)| globs.matches(name))
    }

    /// Returns whether the gate applies to the target `label`.
    pub fn selects_target(&self, label: &str) -> bool {
        Globs::new(&self.targets).matches(label)
    }
}

impl std::fmt::Display for GateRule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl TryFrom<String> for GateRule {
    type Error = GateRuleError;

    fn try_from(text: String) -> Result<Self, GateRuleError> {
        text.parse()
    }
}

impl From<GateRule> for String {
    fn from(rule: GateRule) -> Self {
        rule.text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn invalid_rules_report_their_cause() {
        let cases = [
            ("pass_rate = 0.9", GateRuleError::MissingComparator),
            ("pass_rate >= 90", GateRuleError::ThresholdOutOfRange(90.0)),
            ("change(pass_rate) >= -5", GateRuleError::ThresholdOutOfRange(-5.0)),
            ("p95(latency_ms) <= 2s", GateRuleError::InvalidThreshold("2s".into())),
            ("mean(quality) >= NaN", GateRuleError::InvalidThreshold("NaN".into())),
            ("quality >= 0.7", GateRuleError::UnknownFigure("quality".into())),
            ("mean() >= 0.7", GateRuleError::UnknownFigure("mean()".into())),
            ("pass_rate => 0.9", GateRuleError::UnknownFigure("pass_rate =".into())),
            ("change(change(pass_rate)) >= 0", GateRuleError::UnknownFigure("change(pass_rate)".into())),
            ("mean(cost_usd) <= 20%", GateRuleError::PercentageWithoutChange),
            ("pass_rate >= 1 where topic = x", GateRuleError::InvalidSlice(" topic = x".into())),
        ];
        for (text, expected) in cases {
            assert_eq!(text.parse::<GateRule>(), Err(expected), "{text}");
        }
    }

    #[test]
    fn comparators_tolerate_only_rounding_errors() {
        let accepts = |text: &str, value| text.parse::<GateRule>().unwrap().accepts_value(value);
        let comparisons = ["pass_rate >= 30%", "pass_rate > 0.3", "pass_rate <= 0.3", "pass_rate < 0.3"];
        assert_eq!(comparisons.map(|text| accepts(text, 0.1 + 0.2)), [true, false, true, false]);
        assert_eq!(comparisons.map(|text| accepts(text, 0.299_999)), [false, false, true, true]);
        assert_eq!(comparisons.map(|text| accepts(text, f64::NAN)), [false; 4]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn generated_rule_parses_to_its_parts(
            (function, aggregation) in select(vec![
                ("mean", Aggregation::Mean), ("sum", Aggregation::Sum), ("p95", Aggregation::Percentile(95)),
            ]),
            name in "x[a-z()<>=%\"' é]{0,12}x",
            (symbol, comparator) in select(vec![
                (">=", Comparator::AtLeast), (">", Comparator::Above), ("<=", Comparator::AtMost), ("<", Comparator::Below),
            ]),
            threshold in -1e6..1e6_f64,
            is_change: bool,
            tags in prop::collection::vec("[a-z-]{1,6}", 0..3),
            space in " {0,2}",
        ) {
            let figure = format!("{function}{space}({space}{name}{space})");
            let figure = if is_change { format!("change({space}{figure})") } else { figure };
            let rule = format!("{figure}{space}{symbol}{space}{threshold}").parse::<GateRule>().unwrap();
            let rule = rule.restrict_to_tags(&tags).unwrap();
            prop_assert_eq!(&rule.figure, &Figure::Aggregate(aggregation, Quantity::Named(name)));
            prop_assert_eq!((rule.comparator, rule.threshold, &rule.tags), (comparator, threshold, &tags));
            prop_assert_eq!(rule.change, is_change.then_some(ChangeKind::Absolute));
            prop_assert_eq!(serde_json::from_value::<GateRule>(serde_json::to_value(&rule).unwrap()).unwrap(), rule);
        }

        #[test]
        fn accepted_text_round_trips(text in "(mean|change|pass_rate|where|tag|[()<>=%é 0-9.,-]){0,12}") {
            if let Ok(rule) = text.parse::<GateRule>() {
                prop_assert_eq!(rule.to_string().parse(), Ok(rule));
            }
        }
    }
}
