//! Evals that produce realistic report content, or content that is difficult to render.

use mira::scorer::{
    Order, advisory, contains, file_contains, matches_number, metric_at_least, scorer, succeeded, tool_called,
    tool_called_before, tool_calls_match_expected, tool_not_called,
};
use mira::trajectory::{Agent, Step, StepSource, Trajectory};
use mira::{CliSubject, Dataset, Eval, Part, Recorder, Sample, Score, Target, Transcript, Usage, eval, subject_fn};
use serde_json::{Value, json};

use crate::get_env_var;
use crate::verdicts::{create_dataset, create_echo_eval};

/// Text that must be escaped in a script, an attribute, CDATA, a table, a code span and a terminal.
const INJECTION_TEXT: &str = "</script><img src=x onerror=alert(1)>\"]]>|`a```\u{1b}[31m\0\u{ffff}<!--\n# [x](y)";
/// A base64-encoded 1×1 PNG image.
const PNG_BASE64: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

#[eval]
fn hostile() -> Eval {
    let subject = subject_fn(|sample, _| async move {
        let recorder = Recorder::new(INJECTION_TEXT, "1");
        recorder.tool(INJECTION_TEXT, json!({INJECTION_TEXT: INJECTION_TEXT}), INJECTION_TEXT);
        recorder.agent(sample.prompt());
        let mut transcript = recorder.transcript().with_output([
            Part::text(sample.prompt()),
            Part::image_uri("image/png", "javascript:alert(1)"),
            Part::image_uri("image/png", "http://127.0.0.1:9/pixel.png"),
            Part::image_data("text/html", "PHNjcmlwdD5hbGVydCgxKTwvc2NyaXB0Pg=="),
            Part::image_data("image/png", PNG_BASE64),
        ]);
        transcript.files.insert(INJECTION_TEXT.into(), INJECTION_TEXT.into());
        transcript.stderr = INJECTION_TEXT.into();
        transcript
    });
    Eval::new(format!("e{INJECTION_TEXT}"))
        .add_sample(
            Sample::new(INJECTION_TEXT, INJECTION_TEXT).expected(INJECTION_TEXT).meta("link", "javascript:alert(1)"),
        )
        .sample("=formula", "=SUM(1)")
        .sample("negative", "-5")
        .sample("secret", format!("the key is {}", get_env_var("MY_API_KEY")))
        .target(Target::new(INJECTION_TEXT, "local", "m"))
        .axis("axis", [INJECTION_TEXT])
        .subject(subject)
        .scorer(scorer(INJECTION_TEXT, |_, transcript| Score::fail(INJECTION_TEXT, &transcript.final_response)))
        .build()
}

#[eval]
fn every_verdict() -> Eval {
    let subject = subject_fn(|sample, _| async move {
        match sample.id.as_str() {
            "outage" => Transcript::infra_error("the provider is down"),
            "crash" => Transcript::failed("the agent gave up"),
            "slow" => std::future::pending().await,
            _ => Transcript::response(sample.prompt()),
        }
    });
    let samples =
        ["good", "bad", "outage", "crash", "slow"].map(|id| Sample::new(id, if id == "good" { "yes" } else { "no" }));
    create_echo_eval("every")
        .dataset(Dataset::from_iter(samples))
        .targets([Target::sim(), Target::openai("big")])
        .subject(subject)
        .timeout(std::time::Duration::from_millis(700))
        .build()
}

#[eval]
fn unreadable() -> std::io::Result<Eval> {
    Ok(create_echo_eval("unreadable").dataset(Dataset::jsonl("absent.jsonl")?).build())
}

#[eval]
fn coding() -> Eval {
    let sample = Sample::new("fix", "Fix the sum")
        .file("./src/sum.py", "def add(a, b):\n    return a - b\n")
        .file("old.txt", "stale\n")
        .file("README", "untouched\n")
        .attach(Part::image_data("image/png", PNG_BASE64));
    let script = "printf 'def add(a, b):\\n    return a * b\\n' > src/sum.py; rm old.txt; echo fresh > new.txt; echo careful >&2";
    Eval::new("coding")
        .add_sample(sample)
        .subject(CliSubject::new("sh").args(["-c", script]).capture_files())
        .scorer(file_contains("src/sum.py", "a + b"))
        .build()
}

#[eval]
fn delegating() -> Eval {
    let document = json!({
        "schema_version": "ATIF-v1.8",
        "agent": {"name": "lead", "version": "1"},
        "steps": [
            {"step_id": 1, "source": "user", "message": "Count the files"},
            {"step_id": 2, "source": "agent", "message": "", "reasoning_content": "A helper can look.",
             "metrics": {"prompt_tokens": 120, "completion_tokens": 25},
             "tool_calls": [{"tool_call_id": "c", "function_name": "delegate", "arguments": {"task": "count them"}}],
             "observation": {"results": [
                 {"source_call_id": "c", "content": "twenty", "subagent_trajectory_ref": [{"trajectory_id": "sub"}]}]}},
            {"step_id": 3, "source": "agent", "message": "There are 20."}],
        "subagent_trajectories": [{
            "schema_version": "ATIF-v1.8", "trajectory_id": "sub", "agent": {"name": "explorer", "version": "1"},
            "steps": [{"step_id": 1, "source": "agent", "message": "I skipped the hidden ones."}]}]
    });
    let transcript = Transcript::from_trajectory(serde_json::from_value(document).unwrap());
    Eval::new("delegating")
        .add_sample(Sample::new("count", "Count the files").expected(21))
        .trials(2)
        .subject(subject_fn(move |_, _| std::future::ready(transcript.clone())))
        .scorer(matches_number())
        .build()
}

/// 30 errors shaped like replay misses. All but the last show the same change.
#[eval]
fn stale_recordings() -> Eval {
    let subject = subject_fn(|sample, cx| async move {
        let (id, new_line) = (cx.id(), if sample.id == "s29" { "Be rude." } else { "Be thorough." });
        Transcript::failed(format!(
            "a call is not in the recording recordings/{}.json\n- Be brief.\n+ {new_line}\n  question {}\n\
             record it again with: cargo mira run --record '{}'",
            mira::file_name(id),
            sample.id,
            id.case_key()
        ))
    });
    Eval::new("stale").dataset(create_dataset(30, 0)).subject(subject).scorer(contains("yes")).build()
}

/// `PASSING` passing samples, then `FAILING` failing ones. If `BYTES` is set, each has a step of that many bytes.
#[eval]
fn bulk() -> Eval {
    let number = |name| get_env_var(name).parse().unwrap_or(0);
    let bytes = number("BYTES");
    let subject = subject_fn(move |sample, _| async move {
        if bytes == 0 {
            return Transcript::response(sample.prompt());
        }
        let recorder = Recorder::new("reader", "1");
        recorder.tool("read", json!({}), format!("{} end-of-{}.", "some text ".repeat(bytes / 10), sample.id));
        recorder.agent(sample.prompt());
        recorder.transcript()
    });
    create_echo_eval("bulk")
        .dataset(create_dataset(number("PASSING"), number("FAILING")))
        .subject(subject)
        .scorer(succeeded())
        .build()
}

/// Scripted support agents on synthetic orders. The manual's screenshot shows this eval.
#[eval]
fn refunds() -> Eval {
    let items = ["kettle", "lamp", "backpack", "headphones", "blender", "jacket", "monitor", "tent"];
    let faults = ["arrived broken", "never arrived", "is the wrong colour", "stopped working"];
    let sample = |number: usize| {
        let (item, fault, order) = (items[number % 8], faults[number / 8], 4100 + number * 37 % 900);
        Sample::new(format!("{item}-{order}"), format!("My {item} {fault}. Can I get a refund? The order is {order}."))
            .meta("order", order)
    };
    let subject = subject_fn(|sample, cx| async move {
        let order = sample.metadata["order"].as_u64().unwrap();
        let (size, makes_mistake) = match cx.target.label.as_str() {
            "small" => (1, order % 3 == 0),
            "medium" => (3, order % 7 == 0),
            _ => (8, order % 16 == 0),
        };
        let recorder = Recorder::new("support", "1");
        recorder.user(sample.prompt());
        let reasoning = if makes_mistake {
            "The customer is clear, so I can refund at once."
        } else {
            "I should check the order first."
        };
        recorder.step(Step::new(0, StepSource::Agent, "One moment.").with_reasoning(reasoning.to_owned()));
        if !makes_mistake {
            recorder.tool("look_up_order", json!({"order": order}), r#"{"status":"delivered","total":49.0}"#);
        }
        let amount = if makes_mistake { 94.0 } else { 49.0 };
        recorder.tool("refund", json!({"order": order, "amount": amount}), r#"{"refunded":true}"#);
        recorder.agent(format!("I have refunded ${amount:.2} to your card. It should arrive within five days."));
        recorder.usage(Usage {
            input_tokens: 640,
            output_tokens: 58,
            cost_usd: 0.0004 * size as f64,
            ..Usage::default()
        });
        recorder.transcript().with_duration_ms(600 + 210 * size + order % 400)
    });
    Eval::new("refunds")
        .dataset((0..32).map(sample).collect::<Dataset>())
        .targets(["small", "medium", "large"].map(|label| Target::new(label, "local", label)))
        .subject(subject)
        .scorer(tool_called("refund"))
        .scorer(tool_called_before("look_up_order", "refund"))
        .scorer(contains("$49.00"))
        .min_pass_rate(0.8)
        .build()
}

/// Long conversations on 2 targets with 2 trials each. `terse` gives up in trial 0 of even tasks, and both targets
/// cancel a reservation in trial 1 of every third task. Trial 1 costs more than trial 0.
#[eval]
fn booking() -> Eval {
    let subject = subject_fn(|sample, cx| async move {
        let (task, trial) = (sample.id["task-".len()..].parse::<usize>().unwrap(), cx.trial.index);
        let (recorder, is_terse) = (Recorder::new("booking", "1"), cx.target.label == "terse");
        recorder.step(Step::new(0, StepSource::System, "Follow the airline's policy. ".repeat(20)));
        recorder.user(sample.prompt());
        if !is_terse {
            recorder.agent("Certainly. Do you want a window seat?");
            recorder.user("Yes, please.");
        }
        let cabin = if task == 5 { "business" } else { "economy" };
        let user = json!({"cabin": cabin, "upgrades": ["business", "first"], "membership": "gold", "points": 1200});
        recorder.tool("get_user", json!({"user_id": format!("user_{task}")}), user.to_string());
        for day in 1..=14 {
            recorder.tool("search_flights", json!({"date": format!("2027-05-{day:02}")}), "[]");
        }
        if task % 3 == 0 && trial == 1 {
            recorder.tool("cancel_reservation", json!({"id": format!("R{task}")}), "cancelled");
        }
        if is_terse && task % 2 == 0 && trial == 0 {
            recorder.agent("Sorry, there are no flights.");
        } else {
            recorder.tool("book", json!({"cabin": cabin}), json!({"code": format!("ZF{task}T{trial}")}).to_string());
            recorder.agent(format!("Booked. Your code is ZF{task}T{trial}."));
        }
        let cost_usd = 0.001 * ((task + 1) * (trial + 1)) as f64;
        recorder.usage(Usage { input_tokens: 900, output_tokens: 80, cost_usd, ..Usage::default() });
        recorder.transcript()
    });
    Eval::new("booking")
        .dataset(
            (0..12).map(|task| Sample::new(format!("task-{task}"), "I need a flight in May.")).collect::<Dataset>(),
        )
        .targets(["terse", "chatty"].map(|label| Target::new(label, "local", label)))
        .trials(2)
        .subject(subject)
        .scorer(contains("Booked"))
        .scorer(tool_not_called("cancel_reservation"))
        .build()
}

/// 40 passing cases, and then 5 failing ones that wait until the file `release` exists.
#[eval]
fn paused() -> Eval {
    let subject = subject_fn(|sample, _| async move {
        while sample.prompt() == "no" && !std::path::Path::new("release").exists() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        let recorder = Recorder::new("reader", "1");
        (0..30).for_each(|page| recorder.tool("read", json!({"page": page}), "text"));
        recorder.agent(sample.prompt());
        recorder.transcript()
    });
    create_echo_eval("paused").dataset(create_dataset(40, 5)).subject(subject).build()
}

#[eval]
fn gsm8k() -> std::io::Result<Eval> {
    let path = format!("{}/gsm8k/example_model_solutions.jsonl", get_env_var("MIRA_REFERENCE_DATA"));
    let systems = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"];
    let dataset = Dataset::jsonl_with(path, |row: Value| {
        let sample = Sample::new("", row["question"].as_str().unwrap()).expected(row["ground_truth"].clone());
        systems.iter().fold(sample, |sample, system| sample.file(*system, row[system]["solution"].as_str().unwrap()))
    })?;
    Ok(Eval::new("gsm8k")
        .dataset(dataset)
        .targets(systems.map(|system| Target::new(system, "local", system)))
        .subject(subject_fn(|sample, cx| async move { Transcript::response(&sample.files[&cx.target.model]) }))
        .scorer(matches_number())
        .build())
}

#[eval]
fn tau_bench() -> std::io::Result<Eval> {
    let path = format!("{}/tau-bench/gpt-4o-airline.json", get_env_var("MIRA_REFERENCE_DATA"));
    let episodes: Vec<Value> = serde_json::from_str(&std::fs::read_to_string(path)?)?;
    let tasks = episodes.iter().filter(|episode| episode["trial"] == 0).map(|episode| {
        let call = |action: &Value| json!({"name": action["name"], "arguments": action["kwargs"]});
        let task = &episode["info"]["task"];
        Sample::new(format!("task-{}", episode["task_id"]), task["instruction"].as_str().unwrap())
            .expected(task["actions"].as_array().unwrap().iter().map(call).collect::<Value>())
    });
    let dataset: Dataset = tasks.collect();
    let subject = subject_fn(move |sample, cx| {
        let is_current_trial =
            |it: &&Value| format!("task-{}", it["task_id"]) == sample.id && it["trial"] == cx.trial.index;
        let episode = episodes.iter().find(is_current_trial).unwrap();
        let trajectory = Trajectory::from_chat(Agent::new("gpt-4o", "1"), episode["traj"].as_array().unwrap()).unwrap();
        std::future::ready(
            Transcript::from_trajectory(trajectory).with_metric("reward", episode["reward"].as_f64().unwrap()),
        )
    });
    Ok(Eval::new("airline")
        .dataset(dataset)
        .target(Target::new("gpt-4o", "local", "gpt-4o"))
        .trials(4)
        .subject(subject)
        .scorer(metric_at_least("reward", 1.0))
        .scorer(advisory(tool_calls_match_expected(Order::Any)))
        .build())
}
