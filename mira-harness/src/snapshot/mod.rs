//! A scorer that compares transcripts with insta snapshots.

mod files;
mod render;

use mira::protocol::Mode;
use mira::scorer::ScorerError;
use mira::{RunCx, Sample, Score, Scorer, Transcript, async_trait};
use mira_protocol::text::truncate_text;
use regex::Regex;

use self::files::{SnapshotFile, SnapshotStatus};
pub(crate) use self::files::{is_run_by_cargo_insta, mark_snapshots_referenced, set_test_target};

const SCORER_NAME: &str = "snapshot";
const MAX_DIFF_LENGTH: usize = 6_000;

/// Returns a scorer that compares the transcript, rendered as a conversation, with a snapshot in the package's
/// `tests/snapshots/`.
///
/// A new or changed snapshot fails regardless of any gate, until it is accepted with `cargo insta review`.
/// See [`Snapshot`] for options.
pub fn snapshot() -> Box<dyn Scorer> {
    Snapshot::new().scorer()
}

/// A builder for a [`snapshot()`] scorer with options.
///
/// ```
/// let scorer = mira_harness::Snapshot::new().tool_calls_only().redact(r"order-\d+", "[order]").scorer();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "finish it with `.scorer()`"]
pub struct Snapshot {
    tool_calls_only: bool,
    replay_only: bool,
    redactions: Vec<(String, String)>,
}

impl Snapshot {
    /// Creates a builder with the default options: the whole conversation and the changed files are included.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the tool calls and their arguments, so that the wording may change.
    pub fn tool_calls_only(mut self) -> Self {
        self.tool_calls_only = true;
        self
    }

    /// Compares only replayed trials. The score is N/A in a live or recording run, where a model's wording varies.
    pub fn replay_only(mut self) -> Self {
        self.replay_only = true;
        self
    }

    /// Replaces each match of the regular expression `pattern` in the snapshot text with `replacement`, in which
    /// `${1}` expands to the first capture group.
    pub fn redact(mut self, pattern: impl Into<String>, replacement: impl Into<String>) -> Self {
        self.redactions.push((pattern.into(), replacement.into()));
        self
    }

    /// Builds the scorer.
    pub fn scorer(self) -> Box<dyn Scorer> {
        let compile = |(pattern, replacement): &(String, String)| Ok((Regex::new(pattern)?, replacement.clone()));
        let redactions = self.redactions.iter().map(compile).collect();
        Box::new(SnapshotScorer { options: self, redactions })
    }
}

struct SnapshotScorer {
    options: Snapshot,
    redactions: Result<Vec<(Regex, String)>, regex::Error>,
}

impl SnapshotScorer {
    fn label(&self) -> String {
        if self.options.tool_calls_only { format!("{SCORER_NAME}(tool calls)") } else { SCORER_NAME.to_owned() }
    }

    fn compare_text(&self, text: &str, cx: &RunCx) -> Score {
        let file = SnapshotFile::for_trial(cx.id(), self.options.tool_calls_only);
        let masked = cx.mask_varying_values(text);
        // Mask the accepted text too: it may be older than a mask, or contain a fixed date that is now today's.
        let accepted = file.read_accepted().filter(|accepted| cx.mask_varying_values(accepted).trim_end() == masked);
        let text = accepted.as_deref().unwrap_or(&masked);
        let (summary, old) = match file.compare_text(text, &cx.key()) {
            SnapshotStatus::Matches => return Score::pass(self.label(), "it matches its snapshot"),
            SnapshotStatus::Invalid => (format!("{file} is not a valid snapshot file"), String::new()),
            SnapshotStatus::New => (format!("there is no snapshot {file} yet"), String::new()),
            SnapshotStatus::Differs(old) => (format!("it differs from {file}"), old),
        };
        let review_command = if file.is_pending() { "cargo insta review" } else { "cargo insta test --review" };
        let diff = truncate_text(&render::render_diff(&old, text), MAX_DIFF_LENGTH);
        Score::fail(self.label(), format!("{summary}; to accept it, run `{review_command}`\n{diff}"))
    }
}

#[async_trait]
impl Scorer for SnapshotScorer {
    fn name(&self) -> String {
        let redactions = self
            .options
            .redactions
            .iter()
            .map(|(pattern, replacement)| format!(", redact({pattern:?}, {replacement:?})"));
        self.label() + &redactions.collect::<String>()
    }

    async fn score(&self, _: &Sample, _: &Transcript) -> Score {
        Score::unchecked(self.label(), "a snapshot is named after its trial; call `score_in`, which has the context")
    }

    async fn score_in(&self, sample: &Sample, transcript: &Transcript, cx: &RunCx) -> Score {
        if self.options.replay_only && cx.get_mode() != Mode::Replay {
            return Score::na(self.label(), "the snapshot applies only to replays");
        }
        let mut text = render::render_transcript(sample, transcript, self.options.tool_calls_only);
        for (pattern, replacement) in self.redactions.iter().flatten() {
            text = pattern.replace_all(&text, replacement).into_owned();
        }
        Score { binding: true, ..self.compare_text(text.trim_end(), cx) }
    }

    fn check(&self) -> Result<(), ScorerError> {
        let regex_error = self.redactions.as_ref().err();
        regex_error.map_or(Ok(()), |error| Err(ScorerError { scorer: self.name(), cause: error.to_string() }))
    }
}
