//! Evals whose results the test specifies, and two evals that replay published results.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use mira::LlmJudge;
use mira::scorer::{classification, contains, matches_number, metric_at_least, scorer};
use mira::{Dataset, Eval, MUST_PASS, Sample, Score, Target, Transcript, eval, subject_fn};
use serde::Deserialize;
use serde_json::Value;

use crate::get_env_var;

/// `RESULTS` has one token per sample, with one letter per trial: `P` passes, `F` fails, `N` is N/A, `O` is an outage, `R` fails in
/// replay and `S` is a binding failure, like a snapshot mismatch. `3*PF` repeats a token three times. If the value is
/// an absolute path, the tokens are read from that file.
///
/// `TARGETS` lists the target labels (default `live`) and `EFFORTS` the values of the `effort` axis. `RESULTS_<name>`
/// overrides `RESULTS` for one label or value. `MUST_PASS` lists the samples with that tag, and `EDITED` those with a
/// different prompt. `COST` is the cost per trial in USD. `QUALITY` adds a scorer with that value, which passes from
/// 0.5, and `GATE` a gate rule. Each sample has its parity as a tag.
#[eval]
fn scripted() -> Eval {
    let is_listed = |name, id: &str| get_env_var(name).split(' ').any(|listed| listed == id);
    let samples = (0..parse_script(&get_env_var("RESULTS"))
        .iter()
        .map(|(repeat_count, _)| repeat_count)
        .sum::<usize>())
        .map(|number| {
            let id = format!("s{number}");
            let sample = Sample::new(&id, if is_listed("EDITED", &id) { "edited" } else { "?" }).meta("number", number);
            let parity = if number % 2 == 0 { "even" } else { "odd" };
            let sample = sample.meta("parity", parity).tag(parity);
            if is_listed("MUST_PASS", &id) { sample.tag(MUST_PASS) } else { sample }
        });
    let subject = subject_fn(|sample, cx| async move {
        let override_variables =
            [cx.param("effort").unwrap_or_default(), &cx.target.label].map(|name| format!("RESULTS_{name}"));
        let script = override_variables
            .iter()
            .find_map(|name| std::env::var(name).ok())
            .unwrap_or_else(|| get_env_var("RESULTS"));
        let number = sample.metadata["number"].as_u64().unwrap();
        let tokens = parse_script(&script);
        let token = tokens
            .iter()
            .flat_map(|(repeat_count, token)| std::iter::repeat_n(token, *repeat_count))
            .nth(number as usize);
        let letter = token.unwrap().chars().cycle().nth(cx.trial.index).unwrap();
        if letter == 'O' {
            return Transcript::infra_error("the provider is down");
        }
        let mut transcript = Transcript::response(letter).with_duration_ms(10 * (number + 1));
        transcript.usage.cost_usd = get_env_var("COST").parse().unwrap_or(0.0);
        transcript.replayed = letter == 'R';
        transcript.with_metric("number", number as f64)
    });
    let score = scorer("letter", |_, transcript| match transcript.final_response.as_str() {
        "P" => Score::pass("letter", "as told"),
        "N" => Score::na("letter", "as told"),
        letter => Score { binding: letter == "S", ..Score::fail("letter", "as told") },
    });
    let labels = std::env::var("TARGETS").unwrap_or("live".to_owned());
    let targets =
        labels.split(' ').map(|label| if label == "sim" { Target::sim() } else { Target::new(label, "local", label) });
    let eval = Eval::new("e").dataset(samples.collect::<Dataset>()).targets(targets).subject(subject).scorer(score);
    let eval = std::env::var("GATE").into_iter().fold(eval, |eval, rule| eval.add_gate(rule));
    let eval = match get_env_var("QUALITY").parse() {
        Ok(quality) => eval.scorer(scorer("quality", move |_, _| Score::graded("quality", quality, 0.5, "as told"))),
        Err(_) => eval,
    };
    match std::env::var("EFFORTS") {
        Ok(efforts) => eval.axis("effort", efforts.split(' ')).build(),
        Err(_) => eval.build(),
    }
}

/// Echoes each row of `rows.jsonl`. With `RUBRIC`, a judge at `JUDGE_URL` scores it. With `CLASSIFY=1`, it is
/// scored as a class.
#[eval]
fn echoed_rows() -> io::Result<Eval> {
    let subject =
        subject_fn(
            |sample, _| async move { Transcript::response(sample.prompt().to_owned() + &get_env_var("SUFFIX")) },
        );
    let eval = Eval::new("rows").dataset(Dataset::jsonl("rows.jsonl")?).subject(subject);
    let judge =
        LlmJudge::new(Target::cloud("openai", "judge", "JUDGE_API_KEY").base_url(get_env_var("JUDGE_URL")).free());
    Ok(match std::env::var("RUBRIC") {
        Ok(rubric) => eval.scorer(judge.scorer(rubric)).min_pass_rate(0.0).build(),
        Err(_) if get_env_var("CLASSIFY") == "1" => eval.scorer(classification(["yes", "no"])).build(),
        Err(_) => eval.scorer(contains("yes")).build(),
    })
}

/// Parses `script` into pairs of a repeat count and a token.
fn parse_script(script: &str) -> Vec<(usize, String)> {
    if Path::new(script).is_absolute() {
        return parse_script(&std::fs::read_to_string(script).unwrap());
    }
    let tokens = script.split_whitespace().map(|token| token.split_once('*').unwrap_or(("1", token)));
    tokens.map(|(repeat_count, token)| (repeat_count.parse().unwrap(), token.to_owned())).collect()
}

fn get_reference_path(path: &str) -> PathBuf {
    PathBuf::from(get_env_var("MIRA_REFERENCE_DATA")).join(path)
}

/// Rescores the published solutions of three GSM8K systems, or of `SYSTEM` on the target `model`.
#[eval]
fn gsm8k() -> io::Result<Eval> {
    const SYSTEMS: [&str; 3] = ["6b_verification", "175b_finetuning", "175b_verification"];
    let targets = match std::env::var("SYSTEM") {
        Ok(system) => vec![Target::new("model", "local", system)],
        Err(_) => SYSTEMS.map(|system| Target::new(system, "local", system)).into(),
    };
    let sample = |row: Value| {
        let answer = row["ground_truth"].as_str().unwrap().rsplit("A: ").next().unwrap();
        let sample = Sample::new("", row["question"].as_str().unwrap()).expected(answer);
        SYSTEMS
            .iter()
            .chain(&["6b_finetuning"])
            .fold(sample, |sample, system| sample.file(*system, row[system]["solution"].as_str().unwrap()))
    };
    Ok(Eval::new("gsm8k")
        .dataset(Dataset::jsonl_with(get_reference_path("gsm8k/example_model_solutions.jsonl"), sample)?)
        .targets(targets)
        .subject(subject_fn(|sample, cx| async move { Transcript::response(&sample.files[&cx.target.model]) }))
        .scorer(matches_number())
        .build())
}

/// Replays the rewards of tau-bench's airline tasks, starting at trial index `FIRST_TRIAL`.
#[eval]
fn tau_bench() -> io::Result<Eval> {
    #[derive(Deserialize)]
    struct Episode {
        task_id: u32,
        trial: usize,
        reward: f64,
    }

    let episodes: Vec<Episode> =
        serde_json::from_slice(&std::fs::read(get_reference_path("tau-bench/gpt-4o-airline.json"))?)?;
    let mut tasks = BTreeMap::<_, [f64; 4]>::new();
    episodes.iter().for_each(|episode| tasks.entry(episode.task_id).or_default()[episode.trial] = episode.reward);
    let samples =
        tasks.iter().map(|(task, rewards)| Sample::new(task.to_string(), "?").meta("rewards", rewards.to_vec()));
    let subject = subject_fn(|sample, cx| async move {
        let trial = cx.trial.index + get_env_var("FIRST_TRIAL").parse().unwrap_or(0);
        Transcript::response("").with_metric("reward", sample.metadata["rewards"][trial].as_f64().unwrap())
    });
    Ok(Eval::new("airline")
        .dataset(samples.collect::<Dataset>())
        .trials(4)
        .subject(subject)
        .scorer(metric_at_least("reward", 1.0))
        .build())
}
