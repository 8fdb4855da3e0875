//! Tests of scorer combinators and closure scorers. No nesting may produce an incorrect verdict.

use mira::scorer::*;
use mira::{RunCx, RunResult, Sample, Score, Transcript, Verdict, async_trait};
use proptest::prelude::*;
use serde_json::json;

use crate::support::{assert_contains_all, create_seeded_config, score_transcript};

fn create_constant_scorer(score: Score) -> Box<dyn Scorer> {
    scorer("fixed", move |_, _| score.clone())
}

fn create_boolean_scorer(pass: bool) -> Box<dyn Scorer> {
    create_constant_scorer(Score::graded("fixed", f64::from(pass), 1.0, ""))
}

fn create_outage_scorer() -> Box<dyn Scorer> {
    create_constant_scorer(Score::outage("judge", "HTTP 500"))
}

fn create_na_scorer() -> Box<dyn Scorer> {
    create_constant_scorer(Score::na("optional", "does not apply"))
}

fn create_panicking_scorer() -> Box<dyn Scorer> {
    scorer("fragile", |_, _| panic!("no such row"))
}

fn run_scorer(scorer: Box<dyn Scorer>) -> Score {
    score_transcript(&*scorer, &Transcript::response("42"))
}

/// Returns the verdict of a trial with the score of `scorer` and one other, passing score.
fn get_verdict(scorer: Box<dyn Scorer>) -> Verdict {
    RunResult { scores: vec![Score::pass("other", ""), run_scorer(scorer)], ..RunResult::default() }.verdict()
}

#[test]
fn not_does_not_invert_unchecked_scores() {
    for unchecked_scorer in [
        create_panicking_scorer(),
        create_constant_scorer(Score::graded("ratio", f64::NAN, 0.5, "")),
        metric_within("recall", 1.0),
        ttft_within(10),
        steps_within(3),
        tool_called_with("search", "/q", "a"),
        observation_contains("search", "a"),
        matches_expected(),
        file_exists("a"),
        file_contains("a", "b"),
        regex("("),
        extract("<a>", succeeded()),
        extract_with("fragile", |_| panic!("no part"), succeeded()),
        any_of("either", vec![create_boolean_scorer(false), create_panicking_scorer()]),
        tool_calls_match(Order::Any, [ExpectedCall::new("search").with_arguments(json!({}))]),
    ] {
        let name = unchecked_scorer.name();
        assert_eq!(get_verdict(not(unchecked_scorer)), Verdict::Fail, "{name}");
    }
}

#[test]
fn panic_reason_includes_location_and_scorer_name() {
    let score = run_scorer(all_of("both", vec![succeeded(), create_panicking_scorer()]));
    assert_contains_all(&score.reason, &["fragile: the scorer panicked at", "combinators.rs:", "no such row"]);
    assert_eq!((score.scorer.as_str(), score.value, score.pass), ("both", 0.5, false));
}

#[test]
fn combinators_ignore_na_and_propagate_outages() {
    assert!(
        run_scorer(not(create_na_scorer())).na
            && run_scorer(all_of("g", vec![create_na_scorer()])).na
            && run_scorer(any_of("g", vec![create_na_scorer()])).na
    );
    assert_eq!(run_scorer(all_of("g", vec![create_na_scorer(), create_boolean_scorer(true)])).value, 1.0);
    assert_eq!(get_verdict(any_of("g", vec![create_na_scorer(), create_boolean_scorer(false)])), Verdict::Fail);
    assert_eq!(get_verdict(not(create_outage_scorer())), Verdict::Na);
    assert_eq!(get_verdict(all_of("g", vec![create_boolean_scorer(true), create_outage_scorer()])), Verdict::Na);
    assert_eq!(get_verdict(all_of("g", vec![create_boolean_scorer(false), create_outage_scorer()])), Verdict::Fail);
    assert_eq!(get_verdict(any_of("g", vec![create_boolean_scorer(false), create_outage_scorer()])), Verdict::Na);
    assert_eq!(get_verdict(any_of("g", vec![create_boolean_scorer(true), create_outage_scorer()])), Verdict::Pass);
}

#[test]
fn advisory_score_is_reported_without_affecting_verdict() {
    let score = run_scorer(advisory(create_constant_scorer(Score::graded("style", 0.25, 0.5, "wordy"))));
    assert_eq!(
        (score.scorer.as_str(), score.value, score.pass, score.advisory),
        ("advisory(style)", 0.25, false, true)
    );
    for scorer in [
        advisory(create_boolean_scorer(false)),
        advisory(create_outage_scorer()),
        advisory(create_panicking_scorer()),
        not(advisory(create_boolean_scorer(true))),
    ] {
        assert_eq!(get_verdict(scorer), Verdict::Pass);
    }
    assert!(!run_scorer(advisory(create_outage_scorer())).advisory);
    assert_eq!(
        get_verdict(any_of("g", vec![advisory(create_boolean_scorer(true)), create_boolean_scorer(false)])),
        Verdict::Fail
    );
}

#[test]
fn combinators_propagate_cost_and_binding_failures() {
    let paid = |score| create_constant_scorer(Score { cost_usd: 0.25, ..score });
    let judges =
        vec![not(paid(Score::fail("a", ""))), advisory(paid(Score::pass("b", ""))), paid(Score::outage("c", ""))];
    assert_eq!(run_scorer(any_of("judges", judges)).cost_usd, 0.75);
    assert_eq!(run_scorer(not(paid(Score::graded("d", f64::NAN, 0.5, "")))).cost_usd, 0.25);

    let snapshot = |score| create_constant_scorer(Score { binding: true, ..score });
    assert!(
        run_scorer(all_of("g", vec![create_boolean_scorer(true), extract(".+", snapshot(Score::fail("s", "")))]))
            .binding
    );
    assert!(!run_scorer(all_of("g", vec![create_boolean_scorer(false), snapshot(Score::pass("s", ""))])).binding);
}

struct ContextScorer;

#[async_trait]
impl Scorer for ContextScorer {
    fn name(&self) -> String {
        "needs_context".to_owned()
    }

    async fn score(&self, _: &Sample, _: &Transcript) -> Score {
        Score::unchecked(self.name(), "no context")
    }

    async fn score_in(&self, _: &Sample, _: &Transcript, cx: &RunCx) -> Score {
        Score::pass(self.name(), &cx.target.label)
    }
}

#[tokio::test]
async fn combinators_forward_context_when_present() {
    let nested = all_of("a", vec![any_of("b", vec![not(not(extract(".+", Box::new(ContextScorer))))])]);
    let (sample, transcript) = (Sample::default(), Transcript::response("42"));
    assert!(nested.score_in(&sample, &transcript, &RunCx::new(mira::Target::sim())).await.pass);
    assert_contains_all(nested.score(&sample, &transcript).await.reason, &["no context"]);
}

#[test]
fn async_scorers_and_judges_receive_their_inputs() {
    let deferred = async_scorer("later", |sample, transcript| async move {
        tokio::task::yield_now().await;
        Score::pass("", format!("{} {}", sample.id, transcript.final_response))
    });
    assert_eq!(run_scorer(deferred), Score::pass("later", "s 42"));
    let judge: JudgeFn = Box::new(|rubric, transcript| {
        Box::pin(async move { Score::fail("judge", rubric + &transcript.final_response) })
    });
    assert_eq!(run_scorer(model_graded("Polite? ", judge)), Score::fail("judge", "Polite? 42"));
}

/// A tree of combinators. A leaf is `Some(pass)`, or `None` if it could not be graded.
#[derive(Clone, Debug)]
enum ScorerTree {
    Leaf(Option<bool>),
    Not(Box<ScorerTree>),
    All(Vec<ScorerTree>),
    Any(Vec<ScorerTree>),
}

impl ScorerTree {
    fn to_scorer(&self, unknown: fn() -> Box<dyn Scorer>) -> Box<dyn Scorer> {
        let to_scorers = |trees: &[ScorerTree]| trees.iter().map(|tree| tree.to_scorer(unknown)).collect();
        match self {
            Self::Leaf(known) => known.map_or_else(unknown, create_boolean_scorer),
            Self::Not(tree) => not(tree.to_scorer(unknown)),
            Self::All(trees) => all_of("all", to_scorers(trees)),
            Self::Any(trees) => any_of("any", to_scorers(trees)),
        }
    }

    /// Returns whether some assignment of the unknown leaves makes the tree evaluate to `outcome`.
    fn can_evaluate_to(&self, outcome: bool) -> bool {
        match (self, outcome) {
            (Self::Leaf(known), _) => known.is_none_or(|known| known == outcome),
            (Self::Not(tree), _) => tree.can_evaluate_to(!outcome),
            (Self::All(trees), true) | (Self::Any(trees), false) => {
                trees.iter().all(|tree| tree.can_evaluate_to(outcome))
            }
            (Self::All(trees), false) | (Self::Any(trees), true) => {
                trees.iter().any(|tree| tree.can_evaluate_to(outcome))
            }
        }
    }
}

fn any_tree() -> impl Strategy<Value = ScorerTree> {
    proptest::option::weighted(0.7, any::<bool>()).prop_map(ScorerTree::Leaf).prop_recursive(4, 16, 3, |tree| {
        let children = || proptest::collection::vec(tree.clone(), 1..4);
        let inverted = tree.clone().prop_map(|tree| ScorerTree::Not(Box::new(tree)));
        prop_oneof![inverted, children().prop_map(ScorerTree::All), children().prop_map(ScorerTree::Any)]
    })
}

proptest! {
    #![proptest_config(create_seeded_config(256))]

    #[test]
    fn verdict_never_depends_on_unavailable_score(tree in any_tree()) {
        let expected = match (tree.can_evaluate_to(true), tree.can_evaluate_to(false)) {
            (true, true) => Verdict::Na,
            (true, false) => Verdict::Pass,
            (false, _) => Verdict::Fail,
        };
        prop_assert_eq!(get_verdict(tree.to_scorer(create_outage_scorer)), expected);
        prop_assert!(get_verdict(tree.to_scorer(|| ttft_within(1))) == Verdict::Fail || expected == Verdict::Pass);
    }
}
