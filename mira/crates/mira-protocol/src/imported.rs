//! The transcript that a sample keeps when it is imported from a trace or exported from a run.

use serde::Deserialize;

use crate::{Metadata, Sample, Transcript};

/// The key of a sample's metadata that contains its transcript. It is not copied to listings and results.
pub const TRANSCRIPT_KEY: &str = "mira.transcript";

impl Sample {
    /// Stores `transcript` in the sample's metadata, for `ImportedSubject`.
    pub fn with_imported_transcript(self, transcript: &Transcript) -> Self {
        self.meta(TRANSCRIPT_KEY, serde_json::json!(transcript))
    }

    /// Returns the metadata that listings and results contain.
    #[doc(hidden)]
    pub fn clone_metadata_without_transcript(&self) -> Metadata {
        let entries = self.metadata.iter().filter(|(key, _)| *key != TRANSCRIPT_KEY);
        crate::collect_map(entries.map(|(key, value)| (key.clone(), value.clone())))
    }

    /// Parses the stored transcript, or returns `None` if the sample has none.
    pub fn parse_imported_transcript(&self) -> Option<serde_json::Result<Transcript>> {
        self.metadata.get(TRANSCRIPT_KEY).map(Transcript::deserialize)
    }
}
