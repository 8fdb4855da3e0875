//! Conversions between message parts and ATIF content parts.

use super::{ContentPart, ImageSource, StepContent};
use crate::{Part, Source};

impl ContentPart {
    pub(crate) fn from_text(text: impl Into<String>) -> Self {
        Self { kind: "text".to_owned(), text: Some(text.into()), ..Self::default() }
    }

    fn from_media(kind: &str, media_type: &str, source: &Source) -> Self {
        let path = match source {
            Source::Uri(uri) => uri.clone(),
            Source::Data(data) => format!("data:{media_type};base64,{data}"),
        };
        let source = ImageSource { media_type: media_type.to_owned(), path, ..ImageSource::default() };
        Self { kind: kind.to_owned(), source: Some(source), ..Self::default() }
    }
}

impl StepContent {
    /// Converts message `parts`. ATIF has no file or JSON part, so a file becomes its name and JSON becomes text.
    pub fn from_parts(parts: &[Part]) -> Self {
        let convert = |part: &Part| match part {
            Part::Text { text } => ContentPart::from_text(text),
            Part::Json { json } => ContentPart::from_text(json.to_string()),
            Part::File { name, media_type, .. } => ContentPart::from_text(format!("[file {name:?}, {media_type}]")),
            Part::Image { media_type, source } | Part::Audio { media_type, source } => {
                ContentPart::from_media(part.kind(), media_type, source)
            }
        };
        let content = Self::Parts(parts.iter().map(convert).collect());
        if content.has_media() { content } else { content.text().into() }
    }

    /// Returns whether any part has a media source.
    pub fn has_media(&self) -> bool {
        matches!(self, Self::Parts(parts) if parts.iter().any(|part| part.source.is_some()))
    }

    /// Converts the content to message parts.
    pub fn to_parts(&self) -> Vec<Part> {
        let convert = |part: &ContentPart| match (part.kind.as_str(), &part.source) {
            ("image", Some(source)) => Part::image_uri(&source.media_type, &source.path),
            ("audio", Some(source)) => Part::audio_uri(&source.media_type, &source.path),
            (_, Some(source)) => Part::file_uri("", &source.media_type, &source.path),
            (_, None) => Part::text(part.text.as_deref().unwrap_or_default()),
        };
        match self {
            Self::Text(text) => vec![Part::text(text)],
            Self::Parts(parts) => parts.iter().map(convert).collect(),
        }
    }
}
