//! The hash that ties a label to the transcript that was labelled.

use crate::RunResult;
use crate::key::fingerprint;
use crate::trajectory::Step;

impl RunResult {
    /// Hashes what a reviewer reads: the input, the messages, the tool calls and results, the files and the response.
    /// Ids, times, token counts and scores are excluded, so replaying or re-scoring a trial preserves the hash.
    ///
    /// `self` must contain the full transcript. Label files store the hash, so its input must not change.
    pub fn compute_transcript_hash(&self) -> String {
        let transcript = &self.transcript;
        let steps = transcript.trajectory.iter().flat_map(|trajectory| &trajectory.steps);
        let steps: Vec<_> = steps.map(compute_step_hash).collect();
        let response = (&transcript.final_response, &transcript.output, &transcript.error);
        fingerprint(&(&self.input, steps, &transcript.tool_calls, &transcript.files, response))
    }
}

fn compute_step_hash(step: &Step) -> String {
    let calls: Vec<_> = step.tool_calls.iter().map(|call| (&call.function_name, &call.arguments)).collect();
    let results = step.observation.iter().flat_map(|observation| &observation.results);
    fingerprint(&(&step.source, &step.message, calls, results.map(|result| &result.content).collect::<Vec<_>>()))
}
