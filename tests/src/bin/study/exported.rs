//! Evals that produce every kind of transcript that `export` must handle.

use std::{env, fs};

use mira::scorer::succeeded;
use mira::trajectory::Agent;
use mira::{
    CliSubject, Eval, Part, Recorder, Sample, Target, Trajectory, Transcript, TranscriptSource, Usage, eval, subject_fn,
};
use serde_json::{Value, json};

fn build_older_trajectory() -> Trajectory {
    let observation = json!({"results": [{"subagent_trajectory_ref": [{"session_id": "other"}]}]});
    let steps = json!([{"step_id": 1, "source": "agent", "message": "done", "observation": observation}]);
    let agent = json!({"name": "old", "version": "1"});
    let document = json!({"schema_version": "ATIF-v1.5", "session_id": "s", "agent": agent, "steps": steps});
    Trajectory::from_json(&document.to_string()).unwrap()
}

fn build_transcript(shape: &str) -> Transcript {
    let recorder = Recorder::new("agent", "");
    match shape {
        "flat" => {
            let usage = Usage { input_tokens: 7, ..Usage::default() };
            Transcript { tool_calls: vec!["search".into()], usage, ..Transcript::response("42") }
        }
        "media" => Transcript::response("drawn").with_output([
            Part::image_data("image/jpg", "AAAA"),
            Part::image_uri("image/svg+xml", "a.svg"),
            Part::audio_uri("audio/x-wav", "a.wav"),
            Part::file_uri("a.pdf", "application/pdf", "a.pdf"),
            Part::json(json!({"a": 1})),
        ]),
        "recorded" => {
            recorder.tool("shell", json!("ls"), "a.txt");
            recorder.tool_result("unasked", "stray");
            recorder.transcript()
        }
        "empty" => recorder.transcript(),
        "older" => Transcript::from_trajectory(build_older_trajectory()),
        _ => Transcript::failed("no answer"),
    }
}

#[eval]
fn shapes() -> Eval {
    let shapes = ["flat", "media", "recorded", "empty", "older", "../failed"];
    Eval::new("shapes")
        .dataset(Vec::from(shapes.map(|shape| Sample::new(shape, "Go."))))
        .targets([Target::sim(), Target::cli("absent").available(false)])
        .subject(subject_fn(|sample, _| async move { build_transcript(&sample.id) }))
        .scorer(succeeded())
        .build()
}

#[eval]
fn conversation() -> Eval {
    Eval::new("conversation")
        .sample("recorded", "Go.")
        .subject(subject_fn(|sample, _| async move { build_transcript(&sample.id) }))
        .responder(|_| Some(vec![Part::text("Again."), Part::image_uri("image/png", "a.png")]))
        .max_turns(2)
        .trials(2)
        .scorer(succeeded())
        .build()
}

/// Each sample id is the path of a file under `$DATA`. The path determines the transcript format.
#[eval]
fn files() -> Eval {
    let paths = env::var("FILES").unwrap();
    let subject = subject_fn(|sample, cx| async move {
        let path = format!("{}/{}", env::var("DATA").unwrap(), sample.id);
        let source = match &sample.id {
            id if id.contains("/claude-") => TranscriptSource::ClaudeCode,
            id if id.contains("/codex-") => TranscriptSource::Codex,
            id if id.starts_with("atif/") => TranscriptSource::AtifFile("t.json".into()),
            _ => {
                let conversations: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
                let messages = conversations[0]["traj"].as_array().unwrap();
                return Transcript::from_trajectory(Trajectory::from_chat(Agent::new("chat", "1"), messages).unwrap());
            }
        };
        let program = CliSubject::new("sh").args(["-c", r#"tee t.json < "$0""#, &path]).transcript(source);
        // Some files end with a rate limit error. It is cleared so that the run does not back off and retry.
        Transcript { error: None, ..mira::Subject::run(&program, &sample, &cx).await }
    });
    let samples: Vec<_> = paths.lines().map(|path| Sample::new(path, "Go.")).collect();
    Eval::new("files").dataset(samples).subject(subject).scorer(succeeded()).build()
}

/// Scores the transcripts stored in `DATASET`.
#[eval]
fn imported() -> std::io::Result<Eval> {
    Ok(Eval::new("production")
        .dataset(mira::Dataset::jsonl(crate::get_env_var("DATASET"))?)
        .subject(mira::ImportedSubject)
        .scorer(succeeded())
        .scorer(mira::scorer::tool_calls_within(1))
        .build())
}
