//! Tests of parsing a subprocess's transcript from ATIF, JSON events, and the output of Claude Code and Codex.

use mira::{CliSubject, RunCx, Sample, Subject, Target, Transcript, TranscriptSource, is_rate_limited};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::programs::{create_shell_subject, run_subject};
use crate::support::{create_seeded_config, get_reference_path};

async fn parse_output(source: TranscriptSource, output: impl Into<String>) -> Transcript {
    run_subject(CliSubject::new("cat").stdin_prompt().transcript(source), Sample::new("s", output)).await
}

async fn parse_events(source: TranscriptSource, events: Value) -> Transcript {
    parse_output(source, events.as_array().unwrap().iter().map(|event| format!("{event}\n")).collect::<String>()).await
}

async fn parse_reference_file(source: TranscriptSource, file: &str) -> Transcript {
    parse_output(source, std::fs::read_to_string(get_reference_path("agents").join(file)).unwrap()).await
}

fn get_tool_results(transcript: &Transcript) -> Vec<String> {
    transcript.tool_invocations().iter().map(|call| call.result.unwrap().text().into_owned()).collect()
}

fn get_token_counts(transcript: &Transcript) -> (u64, u64) {
    (transcript.usage.input_tokens, transcript.usage.output_tokens)
}

#[track_caller]
fn assert_fails(transcript: &Transcript, cause: &str) {
    assert_eq!(transcript.outage(), None);
    assert!(transcript.error.as_ref().is_some_and(|error| error.contains(cause)), "{:?}", transcript.error);
}

#[tokio::test]
async fn generic_events_yield_tool_calls_usage_and_response() {
    let events = concat!(
        "\u{feff}{\"text\": \"thinking\"}\r\n\r\n[INFO] a log line {\n{'python': 1}\n",
        r#"{"data": {"id": "a", "name": "search", "input": {"q": "x", "text": "no answer", "cost": 9}}}"#,
        "\n",
        r#"{"tool_use_id": "a", "content": "found"}"#,
        "\n",
        r#"{"usage": {"input_tokens": 10, "output_tokens": 2, "by_model": [{"input_tokens": 10}]}, "cost": 0.25}"#,
        "\n",
        r#"{"final_response": "done \ud83d", "text": "lesser", "input_tokens": "5", "cost": "0.5", "score": NaN}"#,
        "\n",
        r#"{"name": "log", "input": {}, "output": {"text": "no answer"}}"#,
    );
    let from_stdout = parse_output(TranscriptSource::EventsStdout, events).await;
    let to_file =
        create_shell_subject("cat > e.jsonl").stdin_prompt().transcript(TranscriptSource::EventsFile("e.jsonl".into()));
    assert_eq!(run_subject(to_file, Sample::new("s", events)).await, from_stdout);
    assert_eq!((from_stdout.final_response.as_str(), &from_stdout.error), ("done \u{fffd}", &None));
    assert_eq!(from_stdout.tool_calls, ["search", "log"]);
    assert_eq!(get_tool_results(&from_stdout), ["found", r#"{"text":"no answer"}"#]);
    assert_eq!(
        (get_token_counts(&from_stdout), from_stdout.usage.cost_usd, from_stdout.events.len()),
        ((15, 2), 0.75, 6)
    );
}

#[tokio::test]
async fn incomplete_or_malformed_transcript_fails() {
    use TranscriptSource::*;
    assert_fails(&parse_output(EventsStdout, "Usage: agent").await, "no events and starts with \"Usage: agent\"");
    assert_fails(
        &parse_output(EventsStdout, "{\"text\": \"ok\"}\n{\"name\": \"rm\", \"inp").await,
        "line 2 of the events",
    );
    assert_fails(&parse_output(EventsStdout, "{\n  \"text\": \"ok\"\n}").await, "on one line");
    assert_fails(&parse_output(ClaudeCode, r#"{"type": "result", "result": "ok"}"#).await, "stream-json");
    assert_fails(
        &parse_output(ClaudeCode, r#"{"type": "system", "subtype": "init"}"#).await,
        "without a `result` event",
    );
    assert_fails(&parse_output(Codex, "plain text").await, "codex exec --json");
    assert_fails(&parse_output(Codex, r#"{"type": "turn.started"}"#).await, "without a `turn.completed` event");
    for (script, cause) in [
        ("true", "could not read t.json"),
        ("echo boom >&2; exit 2", "exited with status 2: boom"),
        ("mkfifo t.json", "not a regular file"),
        ("echo '{}' > t.json", "not an ATIF trajectory"),
        ("dd if=/dev/null of=t.json bs=1 seek=70000000", "exceeds the limit of 64 MiB"),
    ] {
        assert_fails(
            &run_subject(create_shell_subject(script).transcript(AtifFile("t.json".into())), Sample::new("s", "?"))
                .await,
            cause,
        );
    }
}

#[tokio::test]
async fn large_event_stream_uses_bounded_memory() {
    let stream = |script: &str| {
        run_subject(create_shell_subject(script).transcript(TranscriptSource::EventsStdout), Sample::new("s", "?"))
    };
    let verbose = stream(r#"yes "{\"delta\": \"$(printf %01000d 0)\"}" | head -3000; echo '{"text": "42"}'"#).await;
    assert!(verbose.succeeded() && verbose.final_response == "42");
    assert!(verbose.events.len() < 1100 && verbose.events.last().unwrap()["cut"].is_string());
    assert_fails(&stream(r#"printf '{"text": "'; head -c 20000000 /dev/zero"#).await, "limit of 16 MiB");
    assert_fails(&stream(r#"yes '{"name": "a", "input": 1}' | head -70000"#).await, "limit of 64 MiB");
}

#[tokio::test]
async fn claude_code_distinguishes_outages_from_agent_failures() {
    let parse_result = |result: Value| {
        parse_events(TranscriptSource::ClaudeCode, json!([{"type": "system", "subtype": "init"}, result]))
    };
    let limited =
        parse_result(json!({"type": "result", "is_error": true, "api_error_status": 429, "result": "Wait"})).await;
    assert!(is_rate_limited(limited.outage().unwrap()));
    assert_fails(&parse_result(json!({"type": "result", "subtype": "error_max_turns"})).await, "error_max_turns");
    let context_overflow =
        json!({"type": "result", "is_error": true, "api_error_status": 400, "result": "Prompt is too long"});
    assert_fails(&parse_result(context_overflow).await, "too long");
}

#[tokio::test]
async fn claude_code_preserves_cost_when_a_message_is_malformed() {
    let nameless = json!({"type": "assistant", "message": {"content": [{"type": "tool_use"}]}});
    let events = json!([nameless, {"type": "result", "total_cost_usd": 2.5}]);
    let transcript = parse_events(TranscriptSource::ClaudeCode, events).await;
    assert_fails(&transcript, "without a name");
    assert_eq!(transcript.usage.cost_usd, 2.5);
}

#[tokio::test]
async fn codex_is_priced_by_its_target_and_recovers_from_errors() {
    let call = json!({"id": "1", "type": "mcp_tool_call", "tool": "lookup", "arguments": {"id": 7},
        "result": {"content": [{"type": "text", "text": "found"}]}});
    let events = json!([
        {"type": "error", "message": "stream disconnected; reconnecting"},
        {"type": "item.completed", "item": {"id": "0", "type": "agent_message", "text": "42"}},
        {"type": "item.completed", "item": call},
        {"type": "turn.completed", "usage": {"input_tokens": 1_000_000, "output_tokens": 500_000}},
    ]);
    let codex = CliSubject::new("cat").stdin_prompt().transcript(TranscriptSource::Codex);
    let sample = Sample::new("s", events.to_string());
    let priced = codex.run(&sample, &RunCx::new(Target::cli("codex").price(2.0, 8.0))).await;
    assert_eq!((priced.final_response.as_str(), priced.usage.cost_usd, priced.cost_unknown), ("42", 6.0, false));
    assert_eq!(
        (get_tool_results(&priced), priced.tool_calls, priced.error),
        (vec!["found".into()], vec!["lookup".into()], None)
    );
    assert!(codex.run(&sample, &RunCx::new(Target::cli("codex"))).await.cost_unknown);
}

#[tokio::test]
#[ignore = "needs the reference data"]
async fn reference_claude_code_runs() {
    let counted =
        parse_reference_file(TranscriptSource::ClaudeCode, "rust-code-agent-sdks/claude-explore_count_files.jsonl")
            .await;
    assert!(counted.succeeded() && counted.final_response.starts_with("There are **21** "));
    assert_eq!(counted.tool_calls, ["Agent"]);
    assert_eq!(get_tool_results(&counted), ["21"]);
    assert_eq!(get_token_counts(&counted), (577 + 15_105 + 48_317, 710));
    assert_eq!((counted.usage.cache_read_tokens, counted.usage.cost_usd, counted.iterations), (48_317, 0.0763163, 2));
    let trajectory = counted.trajectory.unwrap();
    let subagent = &trajectory.subagent_trajectories[0];
    assert_eq!((trajectory.tool_invocations().len(), subagent.tool_invocations()[0].name), (1, "Bash"));
    assert_eq!(trajectory.steps[0].results()[0].subagent_trajectory_ref[0].trajectory_id, subagent.trajectory_id);

    let api_error = parse_reference_file(TranscriptSource::ClaudeCode, "vuterm/claude-api_error.jsonl").await;
    assert!(api_error.outage().unwrap().contains("does-not-exist-model"));
}

#[tokio::test]
#[ignore = "needs the reference data"]
async fn reference_codex_runs() {
    const COMMAND: &str = "command_execution";
    for (name, calls, usage, last_result, answer) in [
        ("failed_command", &[COMMAND][..], (15_086, 114), "[exit code 42]", "The command exited"),
        ("multi_command", &[COMMAND; 3], (30_669, 205), "step3\n", "`echo step1`"),
        ("file_change", &["file_change", COMMAND], (22_857, 250), "new content\n", "Updated `test.txt`"),
    ] {
        let transcript =
            parse_reference_file(TranscriptSource::Codex, &format!("rust-code-agent-sdks/codex-{name}.jsonl")).await;
        assert!(transcript.succeeded() && transcript.final_response.starts_with(answer), "{name}");
        assert_eq!(transcript.tool_calls, calls);
        assert_eq!(
            (get_token_counts(&transcript), get_tool_results(&transcript).pop().unwrap().as_str()),
            (usage, last_result)
        );
    }
    let limited = parse_reference_file(TranscriptSource::Codex, "fullsend/codex-turn_failed.handwritten.jsonl").await;
    assert!(is_rate_limited(limited.outage().unwrap()));
}

proptest! {
    #![proptest_config(create_seeded_config(24))]

    #[test]
    fn tool_calls_are_parsed_among_non_json_lines(lines in prop::collection::vec((any::<bool>(), "[^{\n]*"), 1..20)) {
        let line = |(is_call, text): &(bool, String)| match is_call {
            true => format!("{}\n", json!({"deep": [{"name": text, "input": {"name": "inner", "input": 1}}]})),
            false => format!("{text}\r\n"),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let transcript = runtime.block_on(parse_output(TranscriptSource::EventsStdout, lines.iter().map(line).collect::<String>()));
        let calls: Vec<_> = lines.into_iter().filter_map(|(is_call, name)| is_call.then_some(name)).collect();
        prop_assert_eq!(transcript.succeeded(), !calls.is_empty());
        prop_assert_eq!(transcript.tool_calls, calls);
    }
}
