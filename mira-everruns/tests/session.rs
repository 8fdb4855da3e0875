//! Tests with real Everruns sessions and its simulated model.

use std::time::Duration;

use everruns::{FunctionTool, LlmSimConfig, Model, SimError, SimToolCall, SimTurn};
use mira::scorer::{contains, cost_within, observation_contains, tool_called_with};
use mira::{Eval, Part, RunCx, Runner, Sample, Subject, Target, Transcript};
use mira_everruns::RuntimeSubject;
use serde_json::{Value, json};
use tokio::sync::mpsc;

fn create_tool_call_turn() -> SimTurn {
    SimTurn::ToolCalls(vec![SimToolCall { name: "multiply".into(), arguments: json!({"a": 6, "b": 7}), id: None }])
}

fn create_text_turn(text: &str) -> SimTurn {
    SimTurn::Assistant(text.into())
}

fn create_calculator(script: Vec<SimTurn>) -> RuntimeSubject {
    RuntimeSubject::new(move |agent, _, _| {
        let multiply =
            FunctionTool::new("multiply", "Multiplies a by b.", json!({"type": "object"}), |input: Value| async move {
                input["a"].as_i64().zip(input["b"].as_i64()).map(|(a, b)| json!(a * b)).ok_or("give two integers")
            });
        let model = Model::simulated_with_config(LlmSimConfig::scripted(script.clone()));
        Ok(agent.name("calculator").instructions("Use the tool.").model(model).tool(multiply))
    })
}

async fn run_subject(subject: RuntimeSubject, sample: Sample) -> Transcript {
    subject.run(&sample, &RunCx::new(Target::sim())).await
}

fn get_messages(transcript: &Transcript) -> Vec<String> {
    transcript.trajectory.as_ref().unwrap().steps.iter().map(|step| step.message.text().into_owned()).collect()
}

#[tokio::test]
async fn a_session_with_a_tool_call_is_evaluated() {
    let eval = Eval::new("multiply")
        .sample("6x7", "What is six times seven?")
        .target(Target::sim().price(1e6, 0.0))
        .subject(create_calculator(vec![create_tool_call_turn(), create_text_turn("It is 42.")]))
        .scorer(tool_called_with("multiply", "/a", json!(6)))
        .scorer(observation_contains("multiply", "42"))
        .scorer(contains("42"))
        .scorer(cost_within(1000.0));
    let report = Runner::new().add(eval.build()).run().await;
    assert!(report.all_passed(), "{:?}", report.outcomes);
    let transcript = &report.outcomes[0].transcript;
    assert_eq!(get_messages(transcript), ["What is six times seven?", "", "It is 42."]);
    assert_eq!((transcript.iterations, transcript.trajectory.as_ref().unwrap().agent.name.as_str()), (2, "calculator"));
    assert!(transcript.usage.input_tokens > 0 && transcript.usage.cost_usd == transcript.usage.input_tokens as f64);
}

#[tokio::test]
async fn turns_share_one_session() {
    let script = || create_calculator(vec![create_text_turn("first"), create_text_turn("second")]);
    let scripted = run_subject(script(), Sample::turns("s", ["one", "two"])).await;
    assert_eq!(get_messages(&scripted), ["one", "first", "two", "second"]);

    let eval = Eval::new("chat").sample("s", "one").subject(script()).scorer(contains("second")).max_turns(2);
    let report = Runner::new().add(eval.responder(|_| Some(vec![Part::text("two")])).build()).run().await;
    assert_eq!(get_messages(&report.outcomes[0].transcript), get_messages(&scripted));
    assert_eq!(report.outcomes[0].transcript.usage, scripted.usage);
}

#[tokio::test]
async fn an_image_reaches_the_session() {
    let subject = RuntimeSubject::new(|agent, _, _| Ok(agent.instructions("Look.").model(Model::simulated("A cat."))));
    let transcript =
        run_subject(subject, Sample::new("s", "What is it?").attach(Part::image_data("image/png", "AAAA"))).await;
    assert_eq!(transcript.final_response, "A cat.");
    assert_eq!(json!(transcript.trajectory)["steps"][0]["message"][1]["source"]["path"], "data:image/png;base64,AAAA");
}

#[tokio::test]
async fn provider_errors_are_outages_and_agent_errors_are_failures() {
    let run_sample = |subject| run_subject(subject, Sample::new("s", "?"));
    let unauthorized = run_sample(create_calculator(vec![SimTurn::Error(SimError::Authentication)])).await;
    assert!(unauthorized.outage().unwrap().starts_with("unauthorized"), "{:?}", unauthorized.error);

    let looping = run_sample(create_calculator(vec![create_tool_call_turn(); 20])).await;
    assert!(looping.outage().is_none() && looping.error.unwrap().contains("after 12 iterations"));
    let misconfigured = run_sample(RuntimeSubject::new(|agent, _, _| Ok(agent))).await;
    assert!(misconfigured.outage().is_none() && misconfigured.error.unwrap().starts_with("could not run"));
}

#[tokio::test]
async fn dropping_a_trial_cancels_its_turn() {
    let (started, mut calls) = mpsc::unbounded_channel();
    let subject = RuntimeSubject::new(move |agent, _, _| {
        let started = started.clone();
        let hanging_tool = FunctionTool::new("multiply", "Never ends.", json!({"type": "object"}), move |_| {
            let (alive, ended) = tokio::sync::oneshot::channel::<()>();
            started.send(ended).unwrap();
            async move {
                let _alive = alive;
                std::future::pending::<Result<Value, String>>().await
            }
        });
        let model = Model::simulated_with_config(LlmSimConfig::scripted(vec![create_tool_call_turn()]));
        Ok(agent.instructions("Use the tool.").model(model).tool(hanging_tool))
    });
    let ended = tokio::select! {
        transcript = run_subject(subject, Sample::new("s", "?")) => panic!("{transcript:?}"),
        ended = calls.recv() => ended.unwrap(),
    };
    assert!(tokio::time::timeout(Duration::from_secs(30), ended).await.is_ok(), "the tool is still running");
}
