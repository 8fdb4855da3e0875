//! Tests of multi-turn conversations with a simulated user, executed as in a study.

use std::sync::Mutex;

use mira::scorer::{not, not_contains, tool_arg_matches};
use mira::trajectory::Agent;
use mira::{
    Eval, EvalBuilder, Message, Part, Recorder, Reply, Responder, RunCx, RunResult, Runner, Sample, Subject,
    Trajectory, Transcript, Usage, async_trait, subject_fn,
};
use serde_json::{Value, json};

use crate::programs::create_shell_subject;

const TURN_USAGE: Usage =
    Usage { input_tokens: 10, output_tokens: 1, cache_read_tokens: 0, reasoning_tokens: 0, cost_usd: 0.5 };

fn create_chat_eval(subject: impl Subject + 'static) -> EvalBuilder {
    let eval = Eval::new("chat").sample("s", "hi").subject(subject).scorer(not_contains("sorry"));
    eval.responder(|messages| (messages.len() < 5).then(|| vec![Part::text(format!("more {}", messages.len() / 2))]))
}

async fn run_eval(eval: EvalBuilder) -> RunResult {
    Runner::new().add(eval.build()).run().await.outcomes.remove(0)
}

fn format_steps(transcript: &Transcript) -> Vec<String> {
    let steps = &transcript.trajectory.as_ref().unwrap().steps;
    assert!((1..).zip(steps).all(|(id, step)| step.step_id == id));
    steps.iter().map(|step| format!("{:?}: {}", step.source, step.message.text())).collect()
}

fn create_echo_subject() -> impl Subject {
    subject_fn(|_, cx| async move {
        let latest = cx.conversation.last().unwrap().text();
        Transcript { usage: TURN_USAGE, ..Transcript::response(latest.to_uppercase()).with_duration_ms(5) }
    })
}

#[tokio::test]
async fn turns_merge_into_one_transcript_with_both_roles() {
    let transcript = run_eval(create_chat_eval(create_echo_subject())).await.transcript;
    assert_eq!(
        format_steps(&transcript),
        ["User: hi", "Agent: HI", "User: more 1", "Agent: MORE 1", "User: more 2", "Agent: MORE 2"]
    );
    assert_eq!((transcript.final_response.as_str(), transcript.iterations), ("MORE 2", 3));
    assert_eq!(
        (transcript.usage.input_tokens, transcript.usage.cost_usd, transcript.timing.duration_ms),
        (30, 1.5, 15)
    );
    assert_eq!(
        run_eval(create_chat_eval(create_echo_subject()).max_turns(2)).await.transcript.final_response,
        "MORE 1"
    );
}

#[tokio::test]
async fn repeated_history_is_not_double_counted() {
    fn record_turn(recorder: &Recorder, cx: &RunCx) -> Transcript {
        recorder.user(cx.conversation.last().unwrap().text());
        recorder.tool("look", json!({}), "seen");
        recorder.agent("ok");
        recorder.usage(TURN_USAGE);
        recorder.transcript()
    }
    fn create_recorder() -> Recorder {
        let recorder = Recorder::new("agent", "1");
        recorder.system("Be brief");
        recorder
    }
    let by_turn = subject_fn(|_, cx| async move { record_turn(&create_recorder(), &cx) });
    let by_session = subject_fn(|_, cx| async move {
        let recorder =
            cx.state::<Mutex<Option<Recorder>>>().lock().unwrap().get_or_insert_with(create_recorder).clone();
        record_turn(&recorder, &cx)
    });
    for transcript in
        [run_eval(create_chat_eval(by_turn)).await.transcript, run_eval(create_chat_eval(by_session)).await.transcript]
    {
        assert_eq!(
            format_steps(&transcript)[..5],
            ["System: Be brief", "User: hi", "Agent: ", "Agent: ok", "User: more 1"]
        );
        assert_eq!((format_steps(&transcript).len(), transcript.tool_calls_count, transcript.iterations), (10, 3, 6));
        assert_eq!(transcript.usage.input_tokens, 30);
    }

    let from_chat = subject_fn(|_, cx| async move {
        let messages = cx.conversation.iter().cloned().chain([Message::assistant("ok")]);
        let messages: Vec<Value> =
            messages.map(|message| json!({"role": message.role, "content": message.text()})).collect();
        Transcript {
            usage: TURN_USAGE,
            ..Transcript::from_trajectory(Trajectory::from_chat(Agent::new("a", "1"), &messages).unwrap())
        }
    });
    let transcript = run_eval(create_chat_eval(from_chat)).await.transcript;
    assert_eq!((format_steps(&transcript).len(), transcript.iterations, transcript.usage.input_tokens), (6, 3, 30));
}

#[tokio::test]
async fn argument_check_fails_for_name_only_tool_call() {
    let flat =
        subject_fn(|_, _| async { Transcript { tool_calls: vec!["shell".into()], ..Transcript::response("ok") } });
    let result = run_eval(create_chat_eval(flat).scorer(not(tool_arg_matches("shell", "/command", "rm")))).await;
    assert!(!result.passed && result.scores[1].reason.contains("only the call's name"));
    assert_eq!(result.transcript.tool_calls, ["shell"; 3]);
}

#[tokio::test]
async fn error_ends_conversation_and_preserves_earlier_turns() {
    let panicking_subject = subject_fn(|_, cx| async move {
        assert!(cx.conversation.len() < 3, "too much");
        Transcript { usage: TURN_USAGE, ..Transcript::response("ok") }
    });
    let RunResult { passed, transcript, .. } = run_eval(create_chat_eval(panicking_subject)).await;
    assert!(!passed && transcript.error.as_ref().unwrap().contains("too much"));
    assert_eq!(format_steps(&transcript), ["User: hi", "Agent: ok", "User: more 1", "Agent: "]);
    assert_eq!((transcript.usage, transcript.final_response.as_str()), (TURN_USAGE, ""));
}

#[tokio::test]
async fn simulated_user_failure_never_passes() {
    struct UnauthorizedResponder;

    #[async_trait]
    impl Responder for UnauthorizedResponder {
        async fn respond(&self, _: &Sample, _: &RunCx) -> Reply {
            Reply::Outage { error: "HTTP 401".into(), retry_after: None }
        }
    }

    let outage = run_eval(create_chat_eval(create_echo_subject()).simulated_user(UnauthorizedResponder)).await;
    assert_eq!((outage.passed, outage.transcript.outage()), (false, Some("the simulated user: HTTP 401")));
    let panicked = run_eval(create_chat_eval(create_echo_subject()).responder(|_| panic!("lost")).allow_errors()).await;
    assert!(!panicked.passed && panicked.transcript.error.unwrap().contains("lost"));
}

#[tokio::test]
async fn subprocess_reuses_work_directory_and_receives_conversation() {
    let script = r#"printf '%s;' "$1" >> heard; test -e gone && rm gone || test -e once || touch gone once; echo ok"#;
    let program = create_shell_subject(script).arg("{prompt}").capture_files();
    let files = run_eval(create_chat_eval(program.clone()).max_turns(2)).await.transcript.files;
    assert_eq!(files["heard"], "hi;User: hi\n\nAssistant: ok\n\nUser: more 1;");
    assert_eq!(files.keys().collect::<Vec<_>>(), ["heard", "once"]);

    let resumed = run_eval(create_chat_eval(program.resume_with(["-c", script, "sh", "resumed {prompt}"]))).await;
    assert_eq!(resumed.transcript.files["heard"], "hi;resumed more 1;resumed more 2;");
}
