//! Classifies the names of environment variables and command-line options.

/// A word that ends in one of these names a credential, as in `PGPASSWORD` or `APIKEY`.
const CREDENTIAL_SUFFIXES: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE"];
/// These name a credential only as whole words.
const CREDENTIAL_WORDS: [&str; 10] =
    ["PASS", "PAT", "PWD", "AUTH", "AUTHORIZATION", "COOKIE", "CREDENTIAL", "CREDENTIALS", "KEYS", "SECRETS"];
/// A name that ends in one of these is a setting about a credential, as in `TOKEN_URL` or `KEY_VAULT_NAME`.
#[rustfmt::skip]
const SETTING_WORDS: [&str; 24] = [
    "FILE", "PATH", "DIR", "DIRECTORY", "URL", "URI", "ENDPOINT", "HOST", "DOMAIN", "NAME", "USER", "USERNAME", "TYPE",
    "MODE", "METHOD", "PROVIDER", "PREFIX", "FIELD", "COLUMN", "ENV", "RATE", "LIMIT", "REGION", "MODEL",
];

/// How certainly a name denotes a credential.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NameKind {
    Ordinary,
    /// A credential word is followed by others, as in `SECRET_KEY_BASE`. It is a credential if the value is long.
    Qualified,
    Credential,
}

pub(super) fn classify_name(name: &str) -> NameKind {
    let name = name.to_ascii_uppercase();
    // The shell's working directory, and git's configuration by environment.
    if name == "PWD" || name.starts_with("GIT_CONFIG_KEY_") {
        return NameKind::Ordinary;
    }
    let words = name.split(['_', '-', '.']).map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let is_credential_word = |word: &&str| {
        CREDENTIAL_WORDS.contains(word) || CREDENTIAL_SUFFIXES.iter().any(|suffix| word.ends_with(suffix))
    };
    match words.as_slice() {
        [.., last] if is_credential_word(last) => NameKind::Credential,
        [.., "WEBHOOK"] | [.., "WEBHOOK", "URL"] => NameKind::Qualified,
        [rest @ .., last] if rest.iter().any(is_credential_word) && !SETTING_WORDS.contains(last) => {
            NameKind::Qualified
        }
        _ => NameKind::Ordinary,
    }
}
