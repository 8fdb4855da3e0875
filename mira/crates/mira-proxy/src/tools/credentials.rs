//! Keeps the credentials of tools and services out of recordings.
//!
//! Request headers are never stored. A credential in a query, form or JSON field is replaced by a placeholder, so a
//! replay needs none. Each credential's value also becomes a mask, in case a response or a prompt repeats it.

use hyper::HeaderMap;
use serde_json::Value;

use crate::recording::{Masks, RecordedRequest};

const PLACEHOLDER: &str = "[credential]";
/// The endings of the names of credential fields, in lowercase and without punctuation.
const CREDENTIAL_SUFFIXES: [&str; 16] = [
    "accesskey",
    "accesstoken",
    "apikey",
    "apitoken",
    "authorization",
    "authtoken",
    "clientassertion",
    "cookie",
    "idtoken",
    "password",
    "privatekey",
    "privatetoken",
    "refreshtoken",
    "secret",
    "secretkey",
    "sessiontoken",
];
/// Names that are also used for ordinary data. They denote a credential only if the value is long and has no spaces.
const AMBIGUOUS_NAMES: [&str; 4] = ["token", "jwt", "sig", "signature"];
const MIN_AMBIGUOUS_LENGTH: usize = 20;

/// Returns whether a field or header called `name` always contains a credential.
pub(super) fn is_credential_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
    CREDENTIAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// Registers `value` as a mask if it is a credential, and returns whether its field is always one.
fn register_field(name: &str, value: &str, masks: &mut Masks) -> bool {
    let (is_credential, is_token) =
        (is_credential_name(name), value.len() >= MIN_AMBIGUOUS_LENGTH && !value.contains(' '));
    if is_credential || (is_token && AMBIGUOUS_NAMES.contains(&name)) {
        masks.add_credential(name, value);
    }
    is_credential
}

/// Registers the credentials in `headers` as masks.
pub(super) fn register_header_credentials(headers: &HeaderMap, masks: &mut Masks) {
    for (name, value) in headers {
        let (name, value) = (name.as_str(), value.to_str().unwrap_or_default());
        if name.ends_with("cookie") {
            let cookies = value.split(';').take(if name == "cookie" { usize::MAX } else { 1 });
            cookies
                .filter_map(|cookie| cookie.split_once('='))
                .for_each(|(_, value)| masks.add_credential(name, value));
        } else if is_credential_name(name) || name.ends_with("-token") || name.ends_with("subscription-key") {
            // Skip the scheme, as in `Bearer …`.
            masks.add_credential(name, value.rsplit(' ').next().unwrap_or(value));
        }
    }
}

/// Registers the credentials in a JSON response `body` as masks.
pub(super) fn register_response_credentials(body: &[u8], masks: &mut Masks) {
    if let Ok(mut body) = serde_json::from_slice(body) {
        remove_json_credentials(&mut body, masks);
    }
}

/// Replaces the credentials in the query and body of `request`, and registers them as masks.
pub(super) fn remove_request_credentials(request: &mut RecordedRequest, masks: &mut Masks) {
    if let Some((path, query)) = request.path.split_once('?') {
        request.path = format!("{path}?{}", remove_form_credentials(query, masks));
    }
    match &mut request.body {
        Value::String(form) if !form.contains(char::is_whitespace) => *form = remove_form_credentials(form, masks),
        body => remove_json_credentials(body, masks),
    }
}

fn remove_form_credentials(form: &str, masks: &mut Masks) -> String {
    let pairs = form.split('&').map(|pair| match pair.split_once('=') {
        // Google's APIs name their query parameter `key`.
        Some((name, value)) if register_field(if name == "key" { "token" } else { name }, value, masks) => {
            format!("{name}={PLACEHOLDER}")
        }
        _ => pair.to_owned(),
    });
    pairs.collect::<Vec<_>>().join("&")
}

fn remove_json_credentials(value: &mut Value, masks: &mut Masks) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove_json_credentials(item, masks)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Value::String(text) if register_field(name, text, masks) => *field = PLACEHOLDER.into(),
                    _ => remove_json_credentials(field, masks),
                }
            }
        }
        // An MCP result contains JSON as text.
        Value::String(text) if text.starts_with('{') => register_response_credentials(text.as_bytes(), masks),
        _ => {}
    }
}
