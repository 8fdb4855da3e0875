//! Text, media and JSON as parts of a message.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The location or inline data of an image, an audio clip or a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// A URL or a path.
    Uri(String),
    /// Inline base64-encoded data.
    Data(String),
}

/// One content part of an input or an output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Part {
    /// Plain text.
    Text {
        /// The text.
        text: String,
    },
    /// An image.
    Image {
        /// The media type, such as `image/png`.
        media_type: String,
        /// The location or inline data.
        source: Source,
    },
    /// An audio clip.
    Audio {
        /// The media type, such as `audio/wav`.
        media_type: String,
        /// The location or inline data.
        source: Source,
    },
    /// Any other file.
    File {
        /// The file name, which may be empty.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        name: String,
        /// The media type, such as `application/pdf`.
        media_type: String,
        /// The location or inline data.
        source: Source,
    },
    /// Structured data.
    Json {
        /// The data.
        json: Value,
    },
}

impl Part {
    /// Creates a text part.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// Creates an image part from a URL or a path.
    pub fn image_uri(media_type: impl Into<String>, uri: impl Into<String>) -> Self {
        Self::Image { media_type: media_type.into(), source: Source::Uri(uri.into()) }
    }

    /// Creates an image part from base64 `data`.
    pub fn image_data(media_type: impl Into<String>, data: impl Into<String>) -> Self {
        Self::Image { media_type: media_type.into(), source: Source::Data(data.into()) }
    }

    /// Creates an audio part from a URL or a path.
    pub fn audio_uri(media_type: impl Into<String>, uri: impl Into<String>) -> Self {
        Self::Audio { media_type: media_type.into(), source: Source::Uri(uri.into()) }
    }

    /// Creates an audio part from base64 `data`.
    pub fn audio_data(media_type: impl Into<String>, data: impl Into<String>) -> Self {
        Self::Audio { media_type: media_type.into(), source: Source::Data(data.into()) }
    }

    /// Creates a file part from a URL or a path.
    pub fn file_uri(name: impl Into<String>, media_type: impl Into<String>, uri: impl Into<String>) -> Self {
        Self::File { name: name.into(), media_type: media_type.into(), source: Source::Uri(uri.into()) }
    }

    /// Creates a file part from base64 `data`.
    pub fn file_data(name: impl Into<String>, media_type: impl Into<String>, data: impl Into<String>) -> Self {
        Self::File { name: name.into(), media_type: media_type.into(), source: Source::Data(data.into()) }
    }

    /// Creates a JSON part.
    pub fn json(json: impl Into<Value>) -> Self {
        Self::Json { json: json.into() }
    }

    /// Returns `text`, `image`, `audio`, `file` or `json`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Text { .. } => "text",
            Self::Image { .. } => "image",
            Self::Audio { .. } => "audio",
            Self::File { .. } => "file",
            Self::Json { .. } => "json",
        }
    }

    /// Returns the media type of an image, an audio clip or a file.
    pub fn media_type(&self) -> Option<&str> {
        match self {
            Self::Image { media_type, .. } | Self::Audio { media_type, .. } | Self::File { media_type, .. } => {
                Some(media_type)
            }
            Self::Text { .. } | Self::Json { .. } => None,
        }
    }

    /// Returns the text, or `None` if this is not a text part.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            _ => None,
        }
    }
}

/// Returns the distinct kinds of `parts`, in order of first appearance.
pub fn modalities(parts: &[Part]) -> Vec<&'static str> {
    let mut kinds = Vec::new();
    for kind in parts.iter().map(Part::kind) {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    kinds
}

/// The author of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The real or simulated user.
    User,
    /// The subject under evaluation.
    Assistant,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// The message's author.
    pub role: Role,
    /// The message's content parts.
    pub content: Vec<Part>,
}

impl Message {
    /// Creates a message from content parts.
    pub fn new(role: Role, content: impl IntoIterator<Item = Part>) -> Self {
        Self { role, content: content.into_iter().collect() }
    }

    /// Creates a user message containing `text`.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::text(text)])
    }

    /// Creates an assistant message containing `text`.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, [Part::text(text)])
    }

    /// Returns the text parts, joined by newlines.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Part::as_text).collect::<Vec<_>>().join("\n")
    }
}
