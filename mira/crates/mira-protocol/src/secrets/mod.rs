//! Secret masking. All output that is sent, saved or printed goes through this module.
//!
//! A secret is the value, of 12 characters or more, of a variable that [`is_credential`] accepts. It is replaced by
//! `[masked:NAME]`. Text in the format of an API key, a private key or a URL's password is masked wherever it came from.

mod command_line;
mod encodings;
mod names;
pub mod provider_keys;
mod shapes;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock};

use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::Value;

pub use self::command_line::mask_command_line;
use self::names::{NameKind, classify_name};
use self::shapes::{Shape, find_shapes};
use crate::sync::lock;

/// Minimum length in characters of a value that is treated as a secret.
pub const MIN_SECRET_LENGTH: usize = 12;

static REGISTERED_SECRETS: LazyLock<RwLock<Arc<Secrets>>> =
    LazyLock::new(|| Arc::new(Secrets::new(decode_variables(std::env::vars_os()))).into());

/// The text behind each placeholder that was produced by shape.
static MASKED_VALUES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// Returns whether the environment variable `name` is a credential, by its name or by the format of `value`.
///
/// The placeholder of a withheld key is not one. Programs inherit it, so that they do not load the key from `.env`.
pub fn is_credential(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> bool {
    let value = value.as_ref().to_string_lossy();
    match classify_name(&name.as_ref().to_string_lossy()) {
        _ if provider_keys::is_placeholder(&value) => false,
        NameKind::Credential => true,
        NameKind::Qualified if is_long_enough(&value) => true,
        _ => find_shapes(&value).next().is_some(),
    }
}

/// Registers the secrets among `variables` for masking. A study may receive, and print, keys that its host lacks.
pub fn register_secrets(variables: &[(OsString, OsString)]) {
    let mut secrets = REGISTERED_SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    Arc::make_mut(&mut secrets).add(decode_variables(variables.iter().cloned()));
}

/// Rescans the environment for secrets, because user code may load keys at any time, such as from a `.env` file.
pub fn register_environment_secrets() {
    // This runs after every trial, and the environment rarely changes.
    static SCANNED: Mutex<Vec<(OsString, OsString)>> = Mutex::new(Vec::new());
    let (mut scanned, variables) = (lock(&SCANNED), std::env::vars_os().collect::<Vec<_>>());
    if *scanned != variables {
        register_secrets(&variables);
        *scanned = variables;
    }
}

/// Returns the text that this process has masked by its shape as `[masked:NAME]`, so that a replay can restore it.
pub fn find_masked_value(name: &str) -> Option<String> {
    lock(&MASKED_VALUES).get(name).cloned()
}

fn mask_shapes(text: Cow<'_, str>) -> Cow<'_, str> {
    let (mut masked, mut end) = (String::new(), 0);
    for (range, shape) in find_shapes(&text).filter(|(_, shape)| *shape != Shape::ExamplePassword) {
        let secret = &text[range.clone()];
        let name = shape.format_mask_name(secret);
        masked.extend([&text[end..range.start], "[masked:", &name, "]"]);
        lock(&MASKED_VALUES).insert(name, secret.to_owned());
        end = range.end;
    }
    if end == 0 { text } else { (masked + &text[end..]).into() }
}

fn is_long_enough(value: &str) -> bool {
    value.trim().chars().count() >= MIN_SECRET_LENGTH
}

fn get_registered_secrets() -> Arc<Secrets> {
    REGISTERED_SECRETS.read().unwrap_or_else(PoisonError::into_inner).clone()
}

fn decode_variables(variables: impl Iterator<Item = (OsString, OsString)>) -> impl Iterator<Item = (String, String)> {
    variables.map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
}

/// Returns `text` with every secret masked.
pub fn mask(text: &str) -> Cow<'_, str> {
    get_registered_secrets().mask(text)
}

/// Returns whether `text` contains a mask placeholder.
pub fn is_masked(text: &str) -> bool {
    text.contains("[masked:")
}

/// Serializes `value` as single-line JSON, with every secret masked.
pub fn to_json(value: &impl Serialize) -> String {
    get_registered_secrets().mask_json(serde_json::to_string(value))
}

/// Serializes `value` as indented JSON, with every secret masked.
pub fn to_json_pretty(value: &impl Serialize) -> String {
    get_registered_secrets().mask_json(serde_json::to_string_pretty(value))
}

#[derive(Clone)]
struct Secrets {
    /// Each encoding of a secret with its replacement, longest first so that no suffix is left unmasked.
    replacements: Vec<(String, String)>,
}

impl Secrets {
    fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut secrets = Self { replacements: Vec::new() };
        secrets.add(variables);
        secrets
    }

    fn add(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in variables.into_iter().filter(|(_, value)| is_long_enough(value)) {
            let value = value.trim();
            if !provider_keys::is_placeholder(value) && !is_credential(&name, value) {
                continue;
            }
            // A program may print a URL's password alone.
            for (range, shape) in find_shapes(value)
                .filter(|(range, shape)| *shape == Shape::Password && range.len() >= MIN_SECRET_LENGTH)
            {
                let password = &value[range];
                self.replacements.push((password.to_owned(), format!("[masked:{}]", shape.format_mask_name(password))));
            }
            // Prose that mentions a key is masked by shape, which leaves the rest of it readable.
            if classify_name(&name) == NameKind::Ordinary && value.contains(char::is_whitespace) {
                continue;
            }
            let encodings = encodings::list_encodings(value).filter(|_| !provider_keys::is_placeholder(value));
            self.replacements.extend(encodings.map(|(kind, encoded)| (encoded, format!("[masked:{name}-{kind}]"))));
            // Output is often processed line by line, and JSON strings often contain nested JSON.
            let lines = value.lines().map(str::trim).filter(|line| is_long_enough(line));
            for plain in lines.chain([value]) {
                let escaped = escape_json_string(plain);
                for encoded in [escape_json_string(&escaped), escaped, plain.to_owned()] {
                    self.replacements.push((encoded, format!("[masked:{name}]")));
                }
            }
        }
        self.sort_replacements();
    }

    fn sort_replacements(&mut self) {
        self.replacements.sort_unstable_by(|a, b| b.0.len().cmp(&a.0.len()).then_with(|| a.cmp(b)));
        self.replacements.dedup_by(|a, b| a.0 == b.0);
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for (encoded, replacement) in &self.replacements {
            if text.contains(encoded.as_str()) {
                text = text.replace(encoded.as_str(), replacement).into();
            }
        }
        mask_shapes(text)
    }

    /// Masks each string and number token separately, because replacing across tokens could produce invalid JSON.
    fn mask_json(&self, json: serde_json::Result<String>) -> String {
        static TOKEN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("the pattern is valid"));
        let json = json.expect("the data types have only string keys");
        if let Cow::Borrowed(_) = self.mask(&json) {
            return json;
        }
        let masked = TOKEN.replace_all(&json, |token: &Captures| {
            let token = &token[0];
            let is_fraction = !token.starts_with('"') && token.contains('.');
            match self.mask(&serde_json::from_str(token).unwrap_or_else(|_| token.to_owned())) {
                Cow::Owned(masked) if !is_fraction => Value::String(masked).to_string(),
                _ => token.to_owned(),
            }
        });
        masked.into_owned()
    }
}

/// Returns `text` escaped as a JSON string, without the surrounding quotes.
pub fn escape_json_string(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_secrets(variables: &[(&str, &str)]) -> Secrets {
        Secrets::new(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())))
    }

    #[test]
    fn only_long_values_of_secret_names_are_masked() {
        let secrets = build_secrets(&[("A_KEY", "0123456789ab"), ("B_KEY", "short"), ("HOME", "/home/somebody")]);
        assert_eq!(secrets.mask("0123456789ab short /home/somebody"), "[masked:A_KEY] short /home/somebody");
    }

    #[test]
    fn a_secret_containing_another_is_fully_masked() {
        let secrets = build_secrets(&[("A_KEY", "0123456789ab"), ("b_token", "0123456789ab-tail")]);
        assert_eq!(secrets.mask("0123456789ab-tail"), "[masked:b_token]");
    }

    #[test]
    fn encoded_secret_is_masked_at_any_offset() {
        use base64::prelude::{BASE64_STANDARD, Engine};

        let secret = "0123456789/abcdef+ghij=";
        let secrets = build_secrets(&[("A_KEY", secret)]);
        assert_eq!(secrets.mask("?key=0123456789%2Fabcdef%2Bghij%3D&"), "?key=[masked:A_KEY-percent-encoded]&");
        for user in ["", "a:", "ab:", "abc:"] {
            let header = BASE64_STANDARD.encode(format!("{user}{secret}"));
            let masked = secrets.mask(&header);
            let (before, after) = masked.split_once("[masked:A_KEY-base64]").expect(&masked);
            assert!(before.len() <= 8 && after.len() <= 4, "{masked}");
        }
    }

    #[test]
    fn command_lines_lose_credentials_and_keep_settings() {
        for (line, expected) in [
            ("env A_API_KEY=abc python3 study.py", "env A_API_KEY=[masked:A_API_KEY] python3 study.py"),
            (
                "study --verbose --api-key 'a b' --password=x1",
                "study --verbose --api-key '[masked:api-key]' --password=[masked:password]",
            ),
            ("sh -c 'DB_PASS=hunter2 study'", "sh -c 'DB_PASS=[masked:DB_PASS] study'"),
            ("study -H 'Authorization: Bearer abcdef012345'", "study -H 'Authorization: Bearer [masked:token]'"),
        ] {
            assert_eq!(mask_command_line(line), expected);
            assert_eq!(mask_command_line(expected), expected);
        }
        let ordinary =
            "study --sort-key name --max-tokens 100 --no-auth long-file-name.py --token-file secrets/token.txt";
        assert_eq!(mask_command_line(ordinary), ordinary);
    }

    #[test]
    fn masking_is_idempotent_and_keeps_json_valid() {
        let parts = [
            "sk-",
            "0123456789abcdefghij",
            "://",
            "u",
            ":",
            "@",
            "\n",
            "\\",
            "\"",
            "é",
            " ",
            "AKIA",
            "-",
            "-----BEGIN PRIVATE KEY-----",
            "-----END PRIVATE KEY-----",
        ];
        let (secrets, mut random) = (build_secrets(&[]), fastrand::Rng::with_seed(1));
        for _ in 0..2_000 {
            let text: String = (0..random.usize(..12)).map(|_| parts[random.usize(..parts.len())]).collect();
            let masked = secrets.mask(&text);
            assert_eq!(secrets.mask(&masked), masked, "{text:?}");
            let json: String = serde_json::from_str(&secrets.mask_json(serde_json::to_string(&text))).unwrap();
            assert_eq!(json, masked, "{text:?}");
        }
    }

    #[test]
    fn masked_json_remains_valid() {
        let secrets = build_secrets(&[("PIN_SECRET", "123456789012"), ("DB_PASSWORD", "pass\"word\\1234")]);
        let value = json!({"123456789012": [123456789012u64, "pass\"word\\1234", r#"{"p":"pass\"word\\1234"}"#]});
        let masked: Value = serde_json::from_str(&secrets.mask_json(Ok(value.to_string()))).unwrap();
        let parts = json!(["[masked:PIN_SECRET]", "[masked:DB_PASSWORD]", r#"{"p":"[masked:DB_PASSWORD]"}"#]);
        assert_eq!(masked, json!({"[masked:PIN_SECRET]": parts}));
    }
}
