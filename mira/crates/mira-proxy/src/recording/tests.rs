//! Tests of the matcher and the file format together: each recording is formatted and parsed before it is replayed.

use hyper::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::exchange::HttpRequest;
use crate::route::Route;
use mira_protocol::Target;

const RECORDING_DATE: &str = "2024-03-01";
const UUIDS: [&str; 4] = [
    "0b0e7a0c-1f6e-4c55-9d3a-0a1b2c3d4e5f",
    "1c1f8b1d-2a7f-4d66-8e4b-1b2c3d4e5f60",
    "2d2a9c2e-3b8a-4e77-af5c-2c3d4e5f6071",
    "3e3bad3f-4c9b-4f88-b06d-3d4e5f607182",
];

fn build_route(base_url: &str) -> Route {
    Route::new(&Target::new("model", "openai", "small").base_url(base_url))
}

fn build_request(body: &Value) -> HttpRequest {
    let (path, content_type) = ("/chat/completions".to_owned(), "application/json".to_owned());
    HttpRequest { method: Method::POST, path, content_type, body: body.to_string().into() }
}

/// Records each request body with its response text on `RECORDING_DATE`.
fn record_calls(calls: &[(Value, &str)]) -> Replayer {
    let (masks, mut recording) = (Masks::default(), Recording::new(&TrialId::default()));
    for (body, text) in calls {
        let content_type = if text.starts_with("data:") { "text/event-stream" } else { "application/json" }.to_owned();
        let response = HttpResponse { status: 200, content_type, body: text.to_string().into(), ..Default::default() };
        let request =
            RecordedRequest::from_model_request(&build_route("http://gpu:1/v1"), &build_request(body), &masks);
        let response = RecordedResponse::new(&response, request.get_api(), &masks);
        let response = RecordedResponse { dates: vec![RECORDING_DATE.to_owned()], ..response };
        recording.subject.push(RecordedCall { request, response });
    }
    let path = Path::new("trial.json");
    Replayer::new(path, Recording::parse(path, &format_v2::format_recording(&recording)).unwrap().subject).unwrap()
}

fn replay_body(replayer: &mut Replayer, body: &Value) -> Result<String, String> {
    let (response, _) = replayer.replay_call(&build_route(""), &build_request(body), &Masks::default())?;
    Ok(String::from_utf8(response.body.to_vec()).unwrap())
}

fn is_match(recorded: Value, actual: Value) -> bool {
    replay_body(&mut record_calls(&[(recorded, "{}")]), &actual).is_ok()
}

fn build_prompt(text: impl Into<String>) -> Value {
    json!({"messages": [{"role": "user", "content": text.into()}]})
}

#[test]
fn random_text_round_trips_through_the_file() {
    let pieces =
        ["[id#1]", "[uuid#1]", "[", "]", "\\", "\"", "\u{c}", "\u{1}", "\r\n", " ", "é", "1.50", "{\"a\":", "}"];
    let pieces = [&pieces[..], &UUIDS, &[RECORDING_DATE, "T10:00:01", "\"id\": \"call_1\"", "data:"]].concat();
    let mut random = fastrand::Rng::with_seed(17);
    for _ in 0..300 {
        let text: String = (0..random.usize(..12)).map(|_| *random.choice(&pieces).unwrap()).collect();
        let body = json!({"id": text, "call_id": "call_1"});
        let mut replayer = record_calls(&[(body.clone(), &text)]);
        assert_eq!(replayer.list_calls().next().unwrap().0.request.body, body);
        assert_eq!(replay_body(&mut replayer, &body), Ok(text));
    }
}

#[test]
fn only_key_order_is_ignored_in_embedded_json() {
    let recorded = r#"Result: {"a": 1, "b": [{"c": 123456789012345678901234, "d": "{\"e\":1,\"f\":2}"}]}."#;
    let reordered = r#"Result: {"b": [{"d": "{\"f\":2,\"e\":1}", "c": 123456789012345678901234}], "a": 1}."#;
    assert!(is_match(build_prompt(recorded), build_prompt(reordered)));
    for (old, new) in [("1234,", "1235,"), (": 1,", ": 1.0,"), (": 1,", ":1,"), ("Result", "result"), ("}.", "}")] {
        assert!(!is_match(build_prompt(recorded), build_prompt(recorded.replace(old, new))), "{new}");
    }
}

#[test]
fn parallel_tool_results_match_in_any_order() {
    type BuildBody = fn([(&str, &str); 2]) -> Value;
    let formats: [BuildBody; 4] = [
        |results| {
            let [first, second] =
                results.map(|(id, text)| json!({"role": "tool", "tool_call_id": id, "content": text}));
            json!({"messages": [{"role": "assistant", "tool_calls": [{"id": "a"}, {"id": "b"}]}, first, second]})
        },
        |results| {
            let [first, second] =
                results.map(|(id, text)| json!({"type": "function_call_output", "call_id": id, "output": text}));
            json!({"input": [{"call_id": "a"}, {"call_id": "b"}, first, second]})
        },
        |results| {
            let blocks = results.map(|(id, text)| json!({"type": "tool_result", "tool_use_id": id, "content": text}));
            json!({"messages": [{"content": [{"id": "a"}, {"id": "b"}]}, {"content": blocks}]})
        },
        |results| {
            let parts = results.map(|(name, text)| json!({"functionResponse": {"name": name, "response": text}}));
            json!({"contents": [{"parts": parts}]})
        },
    ];
    for build_body in formats {
        assert!(is_match(build_body([("a", "1"), ("b", "2")]), build_body([("b", "2"), ("a", "1")])));
        assert!(!is_match(build_body([("a", "1"), ("b", "2")]), build_body([("b", "1"), ("a", "2")])));
    }
    assert!(!is_match(formats[3]([("a", "1"), ("a", "2")]), formats[3]([("a", "2"), ("a", "1")])));
    assert!(!is_match(json!({"messages": ["a", "b"]}), json!({"messages": ["b", "a"]})));
}

#[test]
fn only_todays_date_matches_the_recording_date() {
    let (recorded, today) = (RECORDING_DATE.parse::<Date>().unwrap(), dates::list_current_dates(Timestamp::now())[0]);
    let format_prompt = |date: Date, format: &str| build_prompt(format!("It is {}.", date.strftime(format)));
    for format in ["%Y-%m-%d", "%A, %B %-d, %Y", "%a %b %d %Y", "%d.%m.%Y"] {
        let [recorded, today, other] =
            [recorded, today, today.yesterday().unwrap()].map(|date| format_prompt(date, format));
        assert!(is_match(recorded.clone(), today.clone()) && is_match(recorded.clone(), recorded.clone()));
        assert!(!is_match(recorded.clone(), other.clone()) && !is_match(other, today.clone()));
        assert!(!is_match(today, recorded));
    }
    assert!(!is_match(format_prompt(recorded, "%Y-%m-%d"), format_prompt(today, "%Y/%m/%d")));
}

#[test]
fn fresh_uuids_match_one_to_one() {
    let [a, b, c, d] = UUIDS;
    let build_pair = |first, second| build_prompt(format!("{first} {second}"));
    assert!(is_match(build_pair(a, b), build_pair(c, d)) && is_match(build_pair(a, a), build_pair(c, c)));
    assert!(!is_match(build_pair(a, b), build_pair(c, c)) && !is_match(build_pair(a, a), build_pair(c, d)));
    let name_based = |uuid: &str| uuid.replace("-4c55", "-5c55").replace("-4d66", "-5d66");
    assert!(!is_match(build_prompt(name_based(a)), build_prompt(name_based(b))));
}

#[test]
fn uuid_from_a_response_or_the_sample_matches_only_itself() {
    let [a, b, c, _] = UUIDS;
    let mut replayer = record_calls(&[(build_prompt("create"), a), (build_prompt(a), "{}"), (build_prompt(b), "{}")]);
    replayer.pin_uuids(b);
    assert_eq!(replay_body(&mut replayer, &build_prompt("create")).as_deref(), Ok(a));
    assert!(replay_body(&mut replayer, &build_prompt(c)).is_err());
    assert!(
        replay_body(&mut replayer, &build_prompt(b)).is_ok() && replay_body(&mut replayer, &build_prompt(a)).is_ok()
    );
}

#[test]
fn fresh_uuid_is_substituted_in_a_streamed_response() {
    let [a, b, ..] = UUIDS;
    let build_stream = |parts: [&str; 2]| -> String {
        parts
            .map(|part| format!("data: {}\n\n", json!({"choices": [{"delta": {"content": part}, "index": 0}]})))
            .concat()
    };
    let mut replayer = record_calls(&[(build_prompt(a), &build_stream([&a[..10], &a[10..]]))]);
    assert_eq!(replay_body(&mut replayer, &build_prompt(b)), Ok(build_stream([b, ""])));
}

#[test]
fn masks_added_after_recording_apply_to_both_sides() {
    let mut replayer = record_calls(&[(json!({"input": [{"id": 1, "text": "at 10:15"}]}), "{}")]);
    let (route, request) = (build_route(""), build_request(&json!({"input": [{"id": 2, "text": "at 9:40"}]})));
    let mut masks = Masks::default();
    masks.ignore_field("/input/*/id");
    assert!(replayer.try_replay_call(&route, &request, &masks).is_none());
    masks.add_pattern(regex::Regex::new(r"\d+:\d+").unwrap());
    assert!(replayer.try_replay_call(&route, &request, &masks).is_some());
}

#[test]
fn miss_names_the_varying_value_and_its_mask() {
    let today = dates::list_current_dates(Timestamp::now())[0];
    let mut replayer = record_calls(&[(json!({"id": UUIDS[0], "now": format!("{RECORDING_DATE} 10:15:01")}), "{}")]);
    let expected = r#"a call is not in the recording trial.json
the nearest recorded call (-), and this one (+):
  {
    "id": "[fresh UUID]",
-   "now": "[today] 10:15:01"
+   "now": "[today] 09:40:59"
  }
the only difference is a time (09:40:59, recorded as 10:15:01); if that varies between runs, recording again cannot help
record the tool that returns it (`add_service` or `record_tool`), or add `.mask_requests(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")` to the eval"#;
    let actual = json!({"id": UUIDS[1], "now": format!("{today} 09:40:59")});
    assert_eq!(replay_body(&mut replayer, &actual).unwrap_err(), expected);
}

#[test]
fn another_server_is_a_miss() {
    let (mut replayer, request) = (record_calls(&[(json!({}), "{}")]), build_request(&json!({})));
    let mut replay_from = |url| replayer.replay_call(&build_route(url), &request, &Masks::default()).map(drop);
    let expected = "the recording trial.json is from the server gpu:1/v1, but the target's base URL is now gpu:2/v1
if both serve the same model, add `.mask_requests(r\"gpu:1/v1|gpu:2/v1\")` to the eval";
    assert_eq!(replay_from("http://gpu:2/v1"), Err(expected.to_owned()));
    assert_eq!(replay_from("http://user:password@gpu:1/v1/"), Ok(()));
}
