//! A support agent with two tools. Like most agent loops, it keeps its history as chat messages.

use serde_json::{Value, json};

/// Handles `request` and returns all messages of the conversation.
pub fn handle_request(request: &str) -> Vec<Value> {
    let mut messages = vec![json!({"role": "user", "content": request})];
    let order = request.split([' ', '?', '.', ',']).find(|word| word.starts_with('#')).unwrap_or_default();
    let answer = match call_tool(&mut messages, "find_order", order) {
        "unknown" => format!("I cannot find the order {order}."),
        "delivered" if request.contains("refund") => {
            format!("{order} is {}.", call_tool(&mut messages, "refund", order))
        }
        status => format!("{order} is {status}."),
    };
    messages.push(json!({"role": "assistant", "content": answer}));
    messages
}

fn call_tool(messages: &mut Vec<Value>, tool: &str, order: &str) -> &'static str {
    let result = match (tool, order) {
        ("refund", _) => "refunded",
        (_, "#1001") => "delivered",
        (_, "#1002") => "on its way",
        _ => "unknown",
    };
    let id = format!("call_{}", messages.len());
    let function = json!({"name": tool, "arguments": json!({"order": order}).to_string()});
    messages.push(json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]}));
    messages.push(json!({"role": "tool", "tool_call_id": id, "content": result}));
    result
}
