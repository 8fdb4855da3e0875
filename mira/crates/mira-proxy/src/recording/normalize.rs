//! Converts a masked request to the canonical form in which it is compared.
//!
//! The form removes exactly four differences: the order of JSON keys, the order of parallel tool results, generated
//! UUIDs, and the current or recorded date. The last two are extracted as [`Variable`]s and compared separately.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use jiff::civil::Date;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Masks;
use super::dates::DateMatcher;
use super::uuids::find_uuids;

/// The nesting depth up to which JSON inside a string is reordered. Deeper values are compared literally.
const MAX_EMBEDDED_DEPTH: usize = 32;
/// The number of malformed JSON objects after which the rest of a string is compared literally. Bounds the scan time.
const MAX_MALFORMED_OBJECTS: usize = 64;
/// The fields in which a tool result names its call, in the four chat APIs.
const CALL_ID_POINTERS: [&str; 4] = ["/tool_call_id", "/call_id", "/tool_use_id", "/functionResponse/id"];

/// A value in a request that may differ between runs.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Variable {
    Uuid(u128),
    Date(String),
}

impl Variable {
    pub fn as_uuid(&self) -> Option<u128> {
        match self {
            Self::Uuid(uuid) => Some(*uuid),
            Self::Date(_) => None,
        }
    }
}

/// Returns the canonical form of the request with the call `line` and `body`, and its variables in order.
pub(super) fn normalize_request(line: &str, mut body: Value, dates: &DateMatcher) -> (Value, Vec<Variable>) {
    sort_tool_results(&mut body);
    let (mut request, mut variables) = (Value::Array(vec![line.into(), body]), Vec::new());
    visit_strings(&mut request, &mut |text| {
        // A recording may contain text that was not recognized as a secret when it was made.
        if let Cow::Owned(masked) = mira_protocol::secrets::mask(text) {
            *text = masked;
        }
        if let Cow::Owned(sorted) = sort_embedded_json(text, 0) {
            *text = sorted;
        }
        replace_variables(text, dates, |variable, original| {
            let is_uppercase_uuid = matches!(variable, Variable::Uuid(_)) && original.contains(char::is_uppercase);
            variables.push(variable);
            if is_uppercase_uuid { "\0U" } else { "\0v" }.to_owned()
        });
    });
    (request, variables)
}

/// Calls `visit` with each string value, in the order of the sorted keys.
pub(super) fn visit_strings(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| visit_strings(item, visit)),
        Value::Object(fields) => {
            fields.sort_keys();
            fields.values_mut().for_each(|field| visit_strings(field, visit));
        }
        _ => {}
    }
}

/// Replaces each variable in `text` with the result of `replace`, which also receives the variable's text.
pub(super) fn replace_variables(
    text: &mut String,
    dates: &DateMatcher,
    mut replace: impl FnMut(Variable, &str) -> String,
) {
    let uuids = find_uuids(text).map(|(range, uuid)| (range, Variable::Uuid(uuid)));
    let dates = dates.find_dates(text).into_iter().map(|range| (range.clone(), Variable::Date(text[range].to_owned())));
    let mut found: Vec<_> = uuids.chain(dates).collect();
    if found.is_empty() {
        return;
    }
    found.sort_by_key(|(range, _)| range.start);
    let (mut output, mut offset) = (String::with_capacity(text.len()), 0);
    for (range, variable) in found {
        if range.start >= offset {
            output.extend([&text[offset..range.start], &replace(variable, &text[range.clone()])]);
            offset = range.end;
        }
    }
    *text = output + &text[offset..];
}

/// Replaces the current and `recorded_dates` in `text` with `[today]`, and numbers its generated UUIDs.
pub(super) fn number_variables(mut text: String, masks: &Masks, recorded_dates: Vec<Date>) -> String {
    let mut numbers = HashMap::new();
    replace_variables(&mut text, &masks.create_date_matcher(recorded_dates), |variable, _| match variable {
        Variable::Date(_) => "[today]".to_owned(),
        Variable::Uuid(uuid) => {
            let next_number = numbers.len() + 1;
            format!("[uuid#{}]", numbers.entry(uuid).or_insert(next_number))
        }
    });
    text
}

/// Sorts each run of adjacent tool results into the order of their calls.
///
/// Gemini's results may have no id. They are sorted by tool name, and results of one tool keep their order, which is
/// all that pairs them with their calls.
pub(super) fn sort_tool_results(body: &mut Value) {
    fn sort_nested(value: &mut Value, call_indices: &mut HashMap<String, usize>) {
        match value {
            Value::Object(fields) => {
                for id in ["id", "call_id"].into_iter().filter_map(|name| fields.get(name)?.as_str()) {
                    let next_index = call_indices.len();
                    call_indices.entry(id.to_owned()).or_insert(next_index);
                }
                fields.values_mut().for_each(|field| sort_nested(field, call_indices));
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| sort_nested(item, call_indices));
                for results in items.chunk_by_mut(|left, right| is_tool_result(left) && is_tool_result(right)) {
                    results.sort_by_cached_key(|result| {
                        let id = CALL_ID_POINTERS.iter().find_map(|pointer| result.pointer(pointer)?.as_str());
                        let name = result["functionResponse"]["name"].as_str().map(str::to_owned);
                        (id.and_then(|id| call_indices.get(id).copied()), name)
                    });
                }
            }
            _ => {}
        }
    }
    for field in ["messages", "input", "contents"] {
        body.get_mut(field).into_iter().for_each(|items| sort_nested(items, &mut HashMap::new()));
    }
}

fn is_tool_result(item: &Value) -> bool {
    let kind = item["type"].as_str().unwrap_or_default();
    item["role"] == "tool"
        || kind == "tool_result"
        || kind.ends_with("_call_output")
        || item["functionResponse"].is_object()
}

/// Sorts the keys of each JSON object inside `text`. The amount of whitespace stays significant.
fn sort_embedded_json(text: &str, depth: usize) -> Cow<'_, str> {
    let (mut output, mut offset, mut malformed_count) = (String::new(), 0, 0);
    for start in memchr::memchr_iter(b'{', text.as_bytes()) {
        if start < offset || !text[start + 1..].trim_ascii_start().starts_with('"') {
            continue;
        }
        match serde_json::Deserializer::from_str(&text[start..]).into_iter::<&RawValue>().next() {
            Some(Ok(object)) => {
                output.push_str(&text[offset..start]);
                write_sorted_json(object.get(), depth, &mut output);
                output += &format!("\0{}\0", object.get().bytes().filter(u8::is_ascii_whitespace).count());
                offset = start + object.get().len();
            }
            _ if malformed_count == MAX_MALFORMED_OBJECTS => break,
            _ => malformed_count += 1,
        }
    }
    if offset == 0 { text.into() } else { (output + &text[offset..]).into() }
}

/// Appends `json` with sorted keys. Numbers keep their text, because parsing would round long ids.
fn write_sorted_json(json: &str, depth: usize, output: &mut String) {
    let first_byte = json.bytes().next().filter(|_| depth < MAX_EMBEDDED_DEPTH);
    if first_byte == Some(b'{')
        && let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json)
    {
        output.push('{');
        for (name, field) in fields {
            *output += &format!("{name:?}:");
            write_sorted_json(field.get(), depth + 1, output);
            output.push(',');
        }
        output.push('}');
    } else if first_byte == Some(b'[')
        && let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json)
    {
        output.push('[');
        for item in items {
            write_sorted_json(item.get(), depth + 1, output);
            output.push(',');
        }
        output.push(']');
    } else if first_byte == Some(b'"')
        && json.contains('{')
        && let Ok(text) = serde_json::from_str::<String>(json)
    {
        *output += &Value::from(sort_embedded_json(&text, depth + 1)).to_string();
    } else {
        output.push_str(json);
    }
}
