//! One row of a dataset.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::content::Part;
use super::size::is_any_too_deep;
use super::workspace::WorkspaceSpec;
use super::{Metadata, present};

/// The tag of samples that must pass under any gate.
pub const MUST_PASS: &str = "must-pass";

/// The tag of a sample that is expected to fail. Its failure is tolerated, and its pass fails the run.
pub const KNOWN_FAILURE: &str = "known-failure";

/// Returns whether `tag` is [`MUST_PASS`], ignoring case and punctuation, so that `Must pass` also matches.
pub fn is_must_pass_tag(tag: &str) -> bool {
    is_same_tag(tag, MUST_PASS)
}

pub(crate) fn is_same_tag(tag: &str, name: &str) -> bool {
    fn normalize_tag(tag: &str) -> impl Iterator<Item = char> {
        tag.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
    }
    normalize_tag(tag).eq(normalize_tag(name))
}

/// A subject's input and expected output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// Unique within its eval.
    pub id: String,
    /// The user's turns.
    pub input: Vec<String>,
    /// Images, audio and files that accompany the input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Part>,
    /// The reference answer. `Some(Value::Null)` is an expected `null`.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub expected: Option<Value>,
    /// Files to create in the subject's work directory, keyed by relative path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Directory fixtures, hidden files and commands. See [`Sample::add_directory`].
    #[serde(default, skip_serializing_if = "WorkspaceSpec::is_empty")]
    pub workspace: WorkspaceSpec,
    /// Labels for `--tag`. See also [`MUST_PASS`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Free-form metadata, available to `--group-by`.
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
}

impl Sample {
    /// Creates a single-turn sample.
    pub fn new(id: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self::turns(id, [prompt])
    }

    /// Creates a sample with several user turns.
    pub fn turns(id: impl Into<String>, turns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { id: id.into(), input: turns.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Sets the reference answer.
    pub fn expected(mut self, expected: impl Into<Value>) -> Self {
        self.expected = Some(expected.into());
        self
    }

    /// Adds a tag.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }

    /// Adds a file to the subject's work directory.
    pub fn file(mut self, path: impl Into<String>, text: impl Into<String>) -> Self {
        self.files.insert(path.into(), text.into());
        self
    }

    /// Adds a metadata entry.
    pub fn meta(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Adds an attachment.
    pub fn attach(mut self, part: Part) -> Self {
        self.attachments.push(part);
        self
    }

    /// Attaches the image at `uri`, a URL or a path.
    pub fn image(self, media_type: impl Into<String>, uri: impl Into<String>) -> Self {
        self.attach(Part::image_uri(media_type, uri))
    }

    /// Returns the turns, joined by newlines.
    pub fn prompt(&self) -> String {
        self.input.join("\n")
    }

    /// Returns the turns as text parts, followed by the attachments.
    pub fn prompt_parts(&self) -> Vec<Part> {
        self.input.iter().map(Part::text).chain(self.attachments.iter().cloned()).collect()
    }

    /// Returns the distinct part kinds of the prompt, in order of appearance.
    pub fn modalities(&self) -> Vec<&'static str> {
        super::content::modalities(&self.prompt_parts())
    }

    /// Returns the reference answer, if it is a string.
    pub fn expected_str(&self) -> Option<&str> {
        self.expected.as_ref()?.as_str()
    }

    /// Returns whether any JSON value in the sample is nested too deeply to be sent and saved.
    #[doc(hidden)]
    pub fn is_too_deep(&self) -> bool {
        let attached = self.attachments.iter().filter_map(|part| match part {
            Part::Json { json } => Some(json),
            _ => None,
        });
        is_any_too_deep(self.expected.iter().chain(self.metadata.values()).chain(attached))
    }
}
