//! Evals of the dataset `rows.jsonl`, whose rows contain the subject's responses. The judge is the mock provider.

use mira::scorer::{
    classification, embedding_similarity, ndcg_at_k, precision_at_k, recall_at_k, reciprocal_rank_at_k, succeeded,
};
use mira::{Dataset, Eval, EvalBuilder, Include, LlmJudge, Target, Transcript, eval, metadata_display, subject_fn};

use crate::get_env_var;

/// Returns the judge's target. At the mock provider's 100 input and 10 output tokens, a call costs $0.25.
fn create_judge_target() -> Target {
    let provider = std::env::var("TEST_PROVIDER").unwrap_or_else(|_| "openai".to_owned());
    Target::cloud(provider, "judge", "TEST_API_KEY").base_url(get_env_var("TEST_URL")).price(2000.0, 5000.0)
}

fn create_judge() -> LlmJudge {
    LlmJudge::new(create_judge_target()).include(Include::Response)
}

/// Returns an eval whose response is the row's field that has the target's label.
fn create_row_eval(name: &str) -> EvalBuilder {
    let subject =
        subject_fn(
            |sample, cx| async move { Transcript::response(metadata_display(&sample.metadata[&cx.target.label])) },
        );
    Eval::new(name).dataset(Dataset::jsonl("rows.jsonl").unwrap()).subject(subject)
}

#[eval]
fn rubric() -> Eval {
    create_row_eval("rubric").scorer(create_judge().scorer(get_env_var("TEST_RUBRIC"))).build()
}

#[eval]
fn grounded() -> Eval {
    create_row_eval("grounded").scorer(create_judge().groundedness(1.0)).build()
}

#[eval]
fn similar() -> Eval {
    create_row_eval("similar").scorer(embedding_similarity(create_judge_target(), 0.7)).build()
}

#[eval]
fn classified() -> Eval {
    create_row_eval("classified").scorer(classification(["bug", "billing", "other"])).build()
}

#[eval]
fn retrieved() -> Eval {
    let scorers =
        [precision_at_k, recall_at_k, reciprocal_rank_at_k, ndcg_at_k].map(|create_scorer| create_scorer(5, 0.0));
    scorers.into_iter().fold(create_row_eval("retrieved"), EvalBuilder::scorer).build()
}

#[eval]
fn compared() -> Eval {
    let targets = ["output_1", "output_2"].map(|label| Target::new(label, "recorded", label).free());
    let eval = create_row_eval("compared").targets(targets).scorer(succeeded());
    eval.pairwise_judge(&create_judge(), "Which follows the instruction better?").build()
}

/// A paid subject whose judge reads its API key from another variable.
#[eval]
fn paid_subject() -> Eval {
    let mut target = create_judge_target();
    target.key_var = Some("JUDGE_API_KEY".to_owned());
    let judge = LlmJudge::new(target);
    let eval = Eval::new("paid_subject").sample("one", "Hello").subject(mira::Chat::new());
    eval.target(create_judge_target().with_model("subject"))
        .scorer(succeeded())
        .scorer(judge.scorer("It is polite."))
        .build()
}
