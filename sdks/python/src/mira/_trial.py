"""Runs one attempt of a trial: calls the subject and the scorers, and computes the verdict."""

import time
from dataclasses import replace
from functools import partial
from typing import Any, cast

from ._catalog import ResolvedCase
from ._context import RunCx
from ._eval import Subject
from ._job import Job, call_user_function, format_error
from ._json import ABSENT, to_json_data
from ._sample import copy_sample
from ._scorer import outage
from ._transcript import failed, normalize_transcript, rate_limited
from .wire import ExecuteResult, RunParams, RunResult, Score, ScoreParams, Transcript

# Metadata key for a trial whose subject returned an invalid transcript. It fails even with `allow_errors`.
_INVALID_TRANSCRIPT_KEY = "mira.broken"


def execute_trial(resolved: ResolvedCase, params: RunParams, cx: RunCx) -> ExecuteResult:
    if not resolved.target.available:
        return ExecuteResult(**_get_trial_id_fields(params), transcript=Transcript(), skipped=True)
    transcript = call_subject(resolved, cx)
    return ExecuteResult(**_get_trial_id_fields(params), input=resolved.sample.input, transcript=transcript)


def call_subject(resolved: ResolvedCase, cx: RunCx) -> Transcript:
    """Calls the eval's subject function. An exception or an invalid result becomes the transcript's error."""
    subject, job = cast(Subject, resolved.eval.subject), cx._job
    try:
        # Pass a copy, so that a subject that mutates `sample.input` does not affect other trials.
        result = call_user_function(subject, copy_sample(resolved.sample), cx)
    except BaseException as error:
        # The official clients name the HTTP status `status_code`, or `code` in Google's.
        is_rate_limited = any(getattr(error, name, None) == 429 for name in ("status_code", "code"))
        result = rate_limited() if is_rate_limited else failed(f"the subject raised {format_error(error)}")
    try:
        transcript = normalize_transcript(result)
    except ValueError as error:
        transcript = failed(f"{error}; a subject returns text or `mira.transcript(…)`")
        transcript.metadata[_INVALID_TRANSCRIPT_KEY] = True
    if cx._unlinked_tool_calls and not transcript.tool_calls:
        transcript.tool_calls, transcript.tool_calls_count = cx._unlinked_tool_calls, len(cx._unlinked_tool_calls)
    if not transcript.timing.duration_ms and job.started_at is not None:
        transcript.timing.duration_ms = int((time.monotonic() - job.started_at) * 1000)
    return transcript


def run_trial(resolved: ResolvedCase, params: RunParams, cx: RunCx) -> RunResult:
    executed = execute_trial(resolved, params, cx)
    if executed.skipped:
        return RunResult(**_get_trial_id_fields(params), skipped=True, skip_reason=resolved.target.skip_reason)
    return score_trial(resolved, params, executed.transcript, cx._job, full=params.full)


def score_trial(
    resolved: ResolvedCase, params: RunParams | ScoreParams, transcript: Transcript, job: Job, *, full: bool
) -> RunResult:
    eval, sample, _ = resolved
    # Skip the scorers after an infrastructure error: there is no output to grade, and a judge call costs money.
    is_infra_error = transcript.error is not None and transcript.error_kind == "infra"
    sample_copy = copy_sample(sample)
    scores: list[Score] = []
    for scorer in eval.scorers:
        if not is_infra_error and not job.cancelled:
            job.build_cancel_data = partial(_build_interrupted_transcript, transcript, list(scores), scorer.name)
            scores.append(scorer.score(sample_copy, transcript))
    applicable = [each for each in scores if not each.na]
    decided = bool(applicable) and not any(each.outage or each.not_run for each in scores)
    allow_errors = eval.allow_errors and _INVALID_TRANSCRIPT_KEY not in transcript.metadata
    has_failing_error = transcript.error is not None and not allow_errors
    return RunResult(
        **_get_trial_id_fields(params),
        input=sample.input,
        expected=ABSENT if sample.expected is ABSENT else to_json_data(sample.expected),
        passed=decided and all(each.pass_ for each in applicable) and not has_failing_error,
        aggregate=0.0 if has_failing_error else sum(each.value for each in applicable) / max(len(applicable), 1),
        scores=scores,
        transcript=transcript if full else _summarize_transcript(transcript),
        allow_errors=allow_errors,
    )


def _build_interrupted_transcript(transcript: Transcript, scores: list[Score], scorer_name: str) -> Transcript:
    return replace(transcript, interrupted_scores=[*scores, replace(outage("cancelled"), scorer=scorer_name)])


def _summarize_transcript(transcript: Transcript) -> Transcript:
    return replace(
        transcript, trajectory=None, retrieved=[], files={}, events=[], stderr="", seeded_files={}, attachments=[]
    )


def _get_trial_id_fields(params: RunParams | ScoreParams) -> dict[str, Any]:
    return {name: getattr(params, name) for name in ("eval", "sample", "target", "params", "trial", "trials", "seed")}
