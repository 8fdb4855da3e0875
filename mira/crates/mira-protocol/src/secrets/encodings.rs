//! The forms in which a secret appears in URLs and HTTP headers.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// Returns the name and the text of each encoding of `secret`.
pub(super) fn list_encodings(secret: &str) -> impl Iterator<Item = (&'static str, String)> {
    let encode_byte = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let percent_encoded = Some(secret.bytes().map(encode_byte).collect()).filter(|encoded| encoded != secret);
    // Inside longer data, as in `Basic base64(user:secret)`, the secret starts at any offset in a three-byte group.
    let base64_encoded = (0..3).map(move |offset| {
        let groups = &secret.as_bytes()[offset..];
        ("base64", BASE64_STANDARD_NO_PAD.encode(&groups[..groups.len() / 3 * 3]))
    });
    base64_encoded.chain(percent_encoded.map(|encoded| ("percent-encoded", encoded)))
}
