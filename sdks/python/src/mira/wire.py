"""The protocol's types, generated from schema/protocol.json by scripts/generate. Do not edit."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

from ._json import ABSENT

VERSION = "1.1"


@dataclass(slots=True)
class Agent:
    """The agent that produced a trajectory."""

    name: str
    """The agent's name."""
    version: str
    """The agent's version."""
    _: KW_ONLY
    extra: dict[str, Any] = field(default_factory=dict)
    """Producer-defined extension data."""
    model_name: str | None = None
    """The default model, which a step may override."""
    tool_definitions: list[Any] = field(default_factory=list)
    """The available tools, in OpenAI's function format."""
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class AxisInfo:
    """A matrix dimension other than the target."""

    name: str
    """Unique within its eval."""
    values: list[str]
    """The axis values; each produces a case."""


@dataclass(slots=True)
class CancelParams:
    """The parameters of `cancel`."""

    id: int
    """The id of the request to cancel."""


@dataclass(slots=True)
class CancelResult:
    """The result of `cancel`."""

    cancelled: bool
    """Whether the request was still in flight."""


@dataclass(slots=True)
class Classification:
    """The labels of one trial of a classification task."""

    expected: str
    """The sample's class."""
    _: KW_ONLY
    predicted: str | None = None
    """The class that the response names, or `None` if it names no single class."""


@dataclass(slots=True)
class CompareParams:
    """The parameters of `compare`. Its result has two scores: with A shown first, and with B shown first.
A score's value is 1 if the judge chose B, 0 if it chose A, and 0.5 for a tie."""

    eval: str
    """The eval's name."""
    sample: str
    """The sample's id."""
    target: str
    """The target's label."""
    pair: TranscriptPair
    """The transcripts to compare."""
    _: KW_ONLY
    meter: MeterSettings = field(default_factory=lambda: MeterSettings())
    """How to meter the judge's calls. Requires the `meter` capability."""
    params: dict[str, str] = field(default_factory=dict)
    """The value on each axis."""
    seed: int | None = None
    """The trial's seed."""
    trial: int = 0
    """The zero-based trial index."""
    trials: int = 0
    """The number of trials; 0 means 1."""


@dataclass(slots=True)
class ContentPart:
    """A text, image or audio part of a message."""

    type: str
    """`text`, `image` or `audio`."""
    _: KW_ONLY
    extra: dict[str, Any] = field(default_factory=dict)
    """Producer-defined extension data."""
    source: ImageSource | None = None
    """The location of the media."""
    text: str | None = None
    """The text of a text part."""
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Document:
    """A search result that the subject retrieved. A string converts into a document with that id and no text."""

    id: str
    """The id that retrieval scorers compare with the sample's relevant ids."""
    _: KW_ONLY
    text: str = ""
    """The text that the groundedness scorer checks the response against."""


@dataclass(slots=True)
class EvalInfo:
    """An eval as its study lists it."""

    name: str
    """Unique within its study."""
    _: KW_ONLY
    allow_errors: bool = False
    """Whether the scores determine the verdict even when the subject returns an error."""
    axes: list[AxisInfo] = field(default_factory=list)
    """The other dimensions of the matrix."""
    description: str = ""
    """The eval's description."""
    error: str | None = None
    """The eval's load error. If set, each of its cases fails with this message."""
    gates: list[str] = field(default_factory=list)
    """Gate rules that must hold on each target, such as `mean(cost_usd) <= 0.02`."""
    has_paid_scorer: bool = False
    """Whether a scorer calls a model that could cost money."""
    max_turns: int = 0
    """The maximum number of turns in a conversation."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Free-form metadata."""
    min_pass_rate: float | None = None
    """The fraction of scored cases that must pass on each target."""
    min_passing_trials: int | None = None
    """The number of trials of a case that must pass."""
    next_cursor: str | None = None
    """Passed to `list_samples` to get the next page."""
    origin: Origin | None = None
    """The source location of the eval's definition."""
    pairwise_judge: str | None = None
    """The name of the judge that the `compare` method asks, if the eval has one."""
    samples: list[SampleInfo] = field(default_factory=list)
    """The samples, or their first page when there is a `next_cursor`."""
    scorers: list[str] = field(default_factory=list)
    """The scorers' names."""
    seed: int | None = None
    """The seed of the first trial."""
    targets: list[TargetInfo] = field(default_factory=list)
    """The targets; an empty list means `sim`."""
    timeout_ms: int | None = None
    """The timeout of one attempt, including scoring."""
    trial_limits: TrialLimits = field(default_factory=lambda: TrialLimits())
    """The limits on each trial's cost, tokens and calls."""
    trials: int = 0
    """The number of trials per case; 0 means 1."""


@dataclass(slots=True)
class EventParams:
    """The parameters of the `event` notification."""

    _: KW_ONLY
    eval: str = ''
    """The eval's name."""
    kind: str = ''
    """`started`, `turn`, `tool_call`, `output` or `finished`."""
    params: dict[str, str] = field(default_factory=dict)
    """The value on each axis."""
    request_id: int = 0
    """The id of the related request."""
    sample: str = ''
    """The sample's id."""
    target: str = ''
    """The target's label."""
    text: str | None = None
    """For kind `output`: the new text."""
    tool: str | None = None
    """For kind `tool_call`: the tool's name."""
    turn: int | None = None
    """For kind `turn`: the turn number."""


@dataclass(slots=True)
class ExecuteResult:
    """The result of `execute`."""

    eval: str
    """The eval's name."""
    sample: str
    """The sample's id."""
    target: str
    """The target's label."""
    transcript: Transcript
    """The full transcript."""
    _: KW_ONLY
    input: list[str] = field(default_factory=list)
    """The sample's turns, used later to check that the transcript matches the sample's current input."""
    params: dict[str, str] = field(default_factory=dict)
    """The value on each axis."""
    seed: int | None = None
    """The trial's seed."""
    skipped: bool = False
    """Whether the trial was skipped because the target is unavailable."""
    trial: int = 0
    """The zero-based trial index."""
    trials: int = 0
    """The number of trials; 0 means 1."""


@dataclass(slots=True)
class TextFileChange:
    """A text file, whose content is in the transcript's `files`."""

    executable: bool
    """Whether the owner may execute it."""
    _: KW_ONLY
    kind: Literal["text"] = "text"


@dataclass(slots=True)
class BinaryFileChange:
    """A binary file."""

    base64: str
    """The content in Base64."""
    executable: bool
    """Whether the owner may execute it."""
    _: KW_ONLY
    kind: Literal["binary"] = "binary"


@dataclass(slots=True)
class SymlinkFileChange:
    """A symbolic link."""

    target: str
    """The path that it points to."""
    _: KW_ONLY
    kind: Literal["symlink"] = "symlink"


@dataclass(slots=True)
class DeletedFileChange:
    """The file no longer exists."""

    _: KW_ONLY
    kind: Literal["deleted"] = "deleted"


@dataclass(slots=True)
class FinalMetrics:
    """The totals of a trajectory."""

    _: KW_ONLY
    extra: dict[str, Any] = field(default_factory=dict)
    """Producer-defined extension data."""
    total_cached_tokens: int | None = None
    """Input tokens read from a cache."""
    total_completion_tokens: int | None = None
    """Output tokens."""
    total_cost_usd: float | None = None
    """The cost in US dollars."""
    total_prompt_tokens: int | None = None
    """Input tokens, cached ones included."""
    total_steps: int | None = None
    """The number of steps."""
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class ImageSource:
    """The location of an image or an audio clip."""

    media_type: str
    """The media type, such as `image/png`."""
    path: str
    """A path or a URL."""
    _: KW_ONLY
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class InitializeParams:
    """The parameters of `initialize`."""

    _: KW_ONLY
    host: str = ''
    """The host's name."""
    protocol_version: str = ''
    """The host's version of the protocol."""
    quiet: bool = False
    """Whether the host ignores `event` notifications, so that a `concurrent` study may omit them."""
    settings: Settings = field(default_factory=lambda: Settings())
    """Run-wide settings."""


@dataclass(slots=True)
class InitializeResult:
    """The result of `initialize`."""

    _: KW_ONLY
    capabilities: list[str] = field(default_factory=list)
    """The optional features supported in addition to `initialize`, `list` and `run`."""
    capability_params: dict[str, Any] = field(default_factory=dict)
    """Parameters, keyed by capability."""
    evals: int = 0
    """The number of evals."""
    protocol_version: str = ''
    """The study's version of the protocol."""
    study: str = ''
    """The study's name."""
    study_version: str | None = None
    """The study's own version."""


@dataclass(slots=True)
class KeyCorrections:
    """The variables that a study's own targets show to be classified wrongly by their names and values."""

    _: KW_ONLY
    restore: list[str] = field(default_factory=list)
    """The names of withheld variables that only free targets use."""
    withhold: list[str] = field(default_factory=list)
    """The names of variables in which the study has a real key of a paid provider."""


@dataclass(slots=True)
class ListResult:
    """The result of `list`."""

    evals: list[EvalInfo]
    """The evals, each with its first page of samples."""
    _: KW_ONLY
    key_corrections: KeyCorrections = field(default_factory=lambda: KeyCorrections())
    """A host that withholds API keys restarts the study once with these corrections."""


@dataclass(slots=True)
class ListSamplesParams:
    """The parameters of `list_samples`."""

    eval: str
    """The eval's name."""
    cursor: str
    """The `next_cursor` of the previous page."""


@dataclass(slots=True)
class ListSamplesResult:
    """The result of `list_samples`."""

    samples: list[SampleInfo]
    """One page of samples."""
    _: KW_ONLY
    next_cursor: str | None = None
    """The cursor of the next page; absent on the last page."""


@dataclass(slots=True)
class LogParams:
    """The parameters of the `log` notification."""

    _: KW_ONLY
    message: str = ''
    """The human-readable log message."""
    request_id: int = 0
    """The id of the related request; 0 if there is none."""


@dataclass(slots=True)
class MeterSettings:
    """How a study's endpoint meters the model calls of one trial. Requires the `meter` capability."""

    _: KW_ONLY
    idle_timeout_ms: int | None = None
    """How long a provider may send nothing but keep-alives; 10 minutes if absent."""
    journal_directory: str | None = None
    """The absolute path of the directory that contains the run's spend ledger and call journals."""
    max_cost_usd: float | None = None
    """The cap on the total spend in the ledger, in US dollars."""
    max_retries: int | None = None
    """The host's maximum number of retries, which scales how long a rate limit is waited for; 4 if absent."""
    no_adaptive: bool = False
    """Whether a rate-limit error is treated like any other outage, instead of waiting and repeating the call."""
    trial_limits: TrialLimits = field(default_factory=lambda: TrialLimits())
    """The limits of this trial."""
    trial_name: str = ""
    """The trial's name in the ledger and in journal file names. It is unique within the run."""


@dataclass(slots=True)
class Observation:
    """The results of a step's actions."""

    results: list[ObservationResult]
    """One result per action."""
    _: KW_ONLY
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class ObservationResult:
    """The result of one action."""

    _: KW_ONLY
    content: StepContent | None = None
    """The result."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Producer-defined extension data."""
    source_call_id: str | None = None
    """The id of the corresponding tool call in the same step."""
    subagent_trajectory_ref: list[SubagentTrajectoryRef] = field(default_factory=list)
    """The subagents that did the work."""
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Origin:
    """The source location of the function that defines an eval."""

    _: KW_ONLY
    file: str = ''
    """The source file."""
    function: str = ''
    """The function's path within its crate, such as `support::refunds`."""
    line: int = 0
    """The line number in `file`."""


@dataclass(slots=True)
class TextPart:
    """Plain text."""

    text: str
    """The text."""
    _: KW_ONLY
    kind: Literal["text"] = "text"


@dataclass(slots=True)
class ImagePart:
    """An image."""

    media_type: str
    """The media type, such as `image/png`."""
    source: Source
    """The location or inline data."""
    _: KW_ONLY
    kind: Literal["image"] = "image"


@dataclass(slots=True)
class AudioPart:
    """An audio clip."""

    media_type: str
    """The media type, such as `audio/wav`."""
    source: Source
    """The location or inline data."""
    _: KW_ONLY
    kind: Literal["audio"] = "audio"


@dataclass(slots=True)
class FilePart:
    """Any other file."""

    media_type: str
    """The media type, such as `application/pdf`."""
    source: Source
    """The location or inline data."""
    _: KW_ONLY
    kind: Literal["file"] = "file"
    name: str = ""
    """The file name, which may be empty."""


@dataclass(slots=True)
class JsonPart:
    """Structured data."""

    json: Any
    """The data."""
    _: KW_ONLY
    kind: Literal["json"] = "json"


@dataclass(slots=True)
class Price:
    """A model's prices, in US dollars per million tokens."""

    input: float
    """The price of input tokens."""
    output: float
    """The price of output tokens, including reasoning tokens."""
    _: KW_ONLY
    cache_read: float | None = None
    """The price of input tokens read from the provider's cache; defaults to `input`."""
    cache_write: float | None = None
    """The price of input tokens written to the provider's cache; defaults to `input`."""


@dataclass(slots=True)
class RpcError:
    """The error of a failed request."""

    message: str
    """A human-readable description."""
    _: KW_ONLY
    code: int = 0
    """A JSON-RPC code; 0 when there is none."""
    data: Any = ABSENT
    """Machine-readable details."""
    retryable: bool = False
    """Whether the same request may succeed later."""


@dataclass(slots=True)
class RunParams:
    """The parameters of `run` and `execute`."""

    eval: str
    """The eval's name."""
    sample: str
    """The sample's id."""
    target: str
    """The target's label."""
    _: KW_ONLY
    full: bool = False
    """Whether to return the full transcript. Requires the `full_run` capability."""
    meter: MeterSettings = field(default_factory=lambda: MeterSettings())
    """How to meter the trial's model calls. Requires the `meter` capability."""
    params: dict[str, str] = field(default_factory=dict)
    """The value on each axis."""
    seed: int | None = None
    """The trial's seed."""
    trial: int = 0
    """The zero-based trial index."""
    trials: int = 0
    """The number of trials; 0 means 1."""


@dataclass(slots=True)
class RunResult:
    """One finished trial. The fields after `skipped` are added by the host."""

    _: KW_ONLY
    aggregate: float = 0.0
    """The mean of the applicable scores."""
    allow_errors: bool = False
    """Whether the scores determine the verdict even when the subject returned an error."""
    carried_over: str | None = None
    """The id of the earlier run that this result was copied from."""
    eval: str = ''
    """The eval's name."""
    expected: Any = ABSENT
    """The sample's reference answer."""
    fingerprint: str = ""
    """The fingerprint of the sample's content."""
    input: list[str] = field(default_factory=list)
    """The sample's turns."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The sample's metadata."""
    params: dict[str, str] = field(default_factory=dict)
    """The value on each axis."""
    passed: bool = False
    """Whether the verdict is a pass."""
    position: int = 0
    """The sample's index in its dataset, used to order reports."""
    rescored: bool = False
    """Whether a saved transcript was scored again, so that only the scorers incurred cost."""
    retries: int = 0
    """The number of earlier attempts."""
    retry_cost_usd: float = 0.0
    """The cost of the earlier attempts, in US dollars."""
    reused_cost_usd: float = 0.0
    """The part of this result's cost that an earlier result paid for, in US dollars."""
    sample: str = ''
    """The sample's id."""
    scores: list[Score] = field(default_factory=list)
    """One score per scorer."""
    seed: int | None = None
    """The trial's seed."""
    setup: str = ""
    """The fingerprint of the target and the scorer list."""
    skip_reason: str | None = None
    """Why the trial was skipped."""
    skipped: bool = False
    """Whether the trial was skipped."""
    subject_fingerprint: str = ""
    """The fingerprint of all that the transcript depends on: the sample's input, the target and the seed."""
    tags: list[str] = field(default_factory=list)
    """The sample's tags."""
    target: str = ''
    """The target's label."""
    transcript: Transcript = field(default_factory=lambda: Transcript())
    """The subject's transcript. A summary omits the trajectory, files, events and stderr."""
    trial: int = 0
    """The zero-based trial index."""
    trials: int = 0
    """The number of trials; 0 means 1."""


@dataclass(slots=True)
class SampleInfo:
    """A sample as its study lists it."""

    id: str
    """Unique within its eval."""
    _: KW_ONLY
    fingerprint: str = ""
    """An opaque string that changes whenever the sample's content changes."""
    input_fingerprint: str = ""
    """The XXH64 hash of the compact JSON array `[input, expected]`, as 16 hexadecimal digits."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Free-form metadata."""
    subject_fingerprint: str = ""
    """Like `fingerprint`, but independent of the expected answer and the tags. Empty means the same as `fingerprint`."""
    tags: list[str] = field(default_factory=list)
    """Labels for selection."""


@dataclass(slots=True)
class Score:
    """A scorer's result: a value from 0 to 1, a pass flag and a reason."""

    _: KW_ONLY
    advisory: bool = False
    """With `na`: `value` and `pass` are valid and reported, but do not affect the verdict."""
    binding: bool = False
    """No gate tolerates a failure of this score."""
    classification: Classification | None = None
    """The expected and the predicted class, if the scorer grades a classification."""
    cost_usd: float = 0.0
    """The scorer's own cost, in US dollars."""
    na: bool = False
    """Whether the score is excluded from the verdict and the aggregate."""
    not_run: bool = False
    """With `na`: the scorer applies but was not run, such as a judge without an API key, so the trial cannot pass."""
    outage: bool = False
    """With `na`: the scorer applies but could not produce a result, so the trial cannot pass."""
    pass_: bool = False
    """Whether the transcript passed this scorer."""
    reason: str = ''
    """An explanation, typically with the expected and the actual value."""
    scorer: str = ''
    """The scorer's name."""
    unpriced: str | None = None
    """The label of a target that the scorer called, and that has no known price."""
    value: float = 0.0
    """From 0 to 1."""


@dataclass(slots=True)
class ScoreParams:
    """The parameters of `score`."""

    eval: str
    """The eval's name."""
    sample: str
    """The sample's id."""
    target: str
    """The target's label."""
    transcript: Transcript
    """The transcript to score."""
    _: KW_ONLY
    meter: MeterSettings = field(default_factory=lambda: MeterSettings())
    """How to meter the trial's model calls. Requires the `meter` capability."""
    params: dict[str, str] = field(default_factory=dict)
    """The value on each axis."""
    seed: int | None = None
    """The trial's seed."""
    trial: int = 0
    """The zero-based trial index."""
    trials: int = 0
    """The number of trials; 0 means 1."""


@dataclass(slots=True)
class Settings:
    """Run-wide settings that the host sends in `initialize`."""

    _: KW_ONLY
    mode: Mode = "live"
    """The source of model responses."""
    price_file: str | None = None
    """The absolute path of a `genai-prices` data file, whose list prices override the bundled ones."""
    prices: dict[str, Price] = field(default_factory=dict)
    """Prices by target label, which override the targets' own prices."""


@dataclass(slots=True)
class UriSource:
    """A URL or a path."""

    uri: str


@dataclass(slots=True)
class DataSource:
    """Inline base64-encoded data."""

    data: str


@dataclass(slots=True)
class Step:
    """One message, with the tool calls that it made and their results."""

    step_id: int
    """The one-based step index."""
    source: StepSource
    """The step's originator."""
    _: KW_ONLY
    extra: dict[str, Any] = field(default_factory=dict)
    """Producer-defined extension data."""
    is_copied_context: bool | None = None
    """Whether the step was copied from an earlier trajectory."""
    llm_call_count: int | None = None
    """The number of model calls; 0 for a step generated by code."""
    message: StepContent = ''
    """The message content."""
    metrics: StepMetrics | None = None
    """The step's tokens and cost."""
    model_name: str | None = None
    """The model that generated the step."""
    observation: Observation | None = None
    """The results of the step's actions."""
    reasoning_content: str | None = None
    """The model's reasoning."""
    reasoning_effort: Any = ABSENT
    """The requested reasoning effort, as a string or a number."""
    timestamp: str | None = None
    """The step's time, in ISO 8601."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    """The tool calls made in this step."""
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class StepMetrics:
    """The tokens and cost of one step."""

    _: KW_ONLY
    cached_tokens: int | None = None
    """Input tokens read from a cache."""
    completion_token_ids: list[int] | None = None
    """The output's token ids."""
    completion_tokens: int | None = None
    """Output tokens."""
    cost_usd: float | None = None
    """The cost in US dollars."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Producer-defined extension data."""
    logprobs: list[float] | None = None
    """The log probability of each output token."""
    prompt_token_ids: list[int] | None = None
    """The input's token ids."""
    prompt_tokens: int | None = None
    """Input tokens, cached ones included."""
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class SubagentTrajectoryRef:
    """A reference to a subagent's trajectory."""

    _: KW_ONLY
    extra: dict[str, Any] = field(default_factory=dict)
    """Producer-defined extension data."""
    session_id: str | None = None
    """The subagent's session."""
    trajectory_id: str | None = None
    """The id of a trajectory embedded in the root."""
    trajectory_path: str | None = None
    """The path or URL of the trajectory."""
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class TargetInfo:
    """A target as its study lists it."""

    label: str
    """Unique within its eval."""
    _: KW_ONLY
    available: bool = True
    """The cases of an unavailable target are skipped."""
    base_url_fingerprint: str = ""
    """An opaque string that changes with the base URL that the eval sets on this target; empty if it sets none."""
    free: bool = False
    """Whether calls are free of charge. The provider `sim` always is."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Free-form metadata."""
    model: str = ""
    """The provider's name for the model."""
    price: Price | None = None
    """The token prices, which the host applies to usage that is reported without a cost."""
    provider: str = ""
    """Targets of one provider share its rate limit."""
    skip_reason: str | None = None
    """Why the target is unavailable, and how to fix that."""
    unscored: bool = False
    """Whether no case on this target can pass, such as when a non-advisory judge has no API key."""


@dataclass(slots=True)
class Timing:
    """A subject's latency."""

    _: KW_ONLY
    duration_ms: int = 0
    """The total duration. Measured automatically if the subject leaves it at 0."""
    time_to_first_token_ms: int | None = None
    """The time until the first token of the response."""


@dataclass(slots=True)
class ToolCall:
    """A tool call."""

    tool_call_id: str
    """Unique within its step."""
    function_name: str
    """The tool's name."""
    _: KW_ONLY
    arguments: Any = None
    """The arguments, as a JSON object."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Producer-defined extension data."""
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Trajectory:
    """The record of an agent's steps in one session."""

    schema_version: str
    """The schema version, such as `ATIF-v1.8`."""
    agent: Agent
    """The agent that performed the steps."""
    steps: list[Step]
    """The steps, numbered from 1."""
    _: KW_ONLY
    continued_trajectory_ref: str | None = None
    """The file in which the session continues."""
    extra: dict[str, Any] = field(default_factory=dict)
    """Producer-defined extension data."""
    final_metrics: FinalMetrics | None = None
    """Totals, which override the sums over the steps."""
    notes: str | None = None
    """Free-form notes from the producer."""
    session_id: str | None = None
    """The session's id."""
    subagent_trajectories: list[Trajectory] = field(default_factory=list)
    """The trajectories of subagents."""
    trajectory_id: str | None = None
    """The id by which a parent trajectory refers to this one."""
    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Transcript:
    """A subject's outcome, in the common format that scorers and reports read."""

    _: KW_ONLY
    attachments: list[Part] = field(default_factory=list)
    """The sample's attachments, for display in reports."""
    cost_unknown: bool = False
    """Whether a model call had no known price, so that `usage.cost_usd` is a lower bound."""
    error: str | None = None
    """The error that prevented the subject from finishing."""
    error_code: FailureCode | None = None
    """The cause of `error`, if a call failed. Without it, an infrastructure error is classified by its message."""
    error_kind: ErrorKind = "subject"
    """The origin of `error`."""
    events: list[Any] = field(default_factory=list)
    """The subject's raw events, in its own format."""
    files: dict[str, str] = field(default_factory=dict)
    """The files in the work directory after the subject finished, keyed by relative path."""
    final_response: str = ''
    """The subject's final response."""
    incomplete_replies: dict[str, int] = field(default_factory=dict)
    """The number of model replies that were cut off, blocked or discarded, keyed by stop reason, such as `max_tokens`."""
    interrupted_scores: list[Score] = field(default_factory=list)
    """Set only in the error data of a request that was cancelled while a judge was waiting: the finished scores,
followed by that judge's outage."""
    iterations: int = 0
    """The number of model calls."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Free-form metadata, available to `--group-by`."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Custom metrics reported by the subject, keyed by name."""
    output: list[Part] = field(default_factory=list)
    """The response as content parts, if it is not only text."""
    replayed: bool = False
    """Whether model responses came from a recording, so that `usage.cost_usd` was not spent again."""
    replayed_cost_usd: float = 0.0
    """If only some model calls were replayed, their part of `usage.cost_usd`, which was not spent again."""
    response_truncated: bool = False
    """Whether the middle of `final_response` was removed because it exceeded a size limit."""
    retrieved: list[Document] = field(default_factory=list)
    """The documents that the subject retrieved, best first."""
    retry_after_ms: int | None = None
    """On a rate limit error: the retry delay that the provider requested."""
    seeded_files: dict[str, str | None] = field(default_factory=dict)
    """The initial files, for diffs in reports: each file's original text, or null if it is unchanged."""
    stderr: str = ""
    """The program's captured standard error."""
    timing: Timing = field(default_factory=lambda: Timing())
    """Duration and time to first token."""
    tool_calls: list[str] = field(default_factory=list)
    """The names of the tools called, in order."""
    tool_calls_count: int = 0
    """The number of tool calls."""
    trajectory: Trajectory | None = None
    """The full trajectory. Flat fields that are left empty are derived from it."""
    truncated_files: list[str] | None = None
    """The keys of `files` whose content is binary or was truncated. Absent if the subject does not report this."""
    unobserved: Unobserved = field(default_factory=lambda: Unobserved())
    """The data that the subject had no way to report."""
    usage: Usage = field(default_factory=lambda: Usage())
    """Tokens and cost."""
    workspace: WorkspaceChanges | None = None
    """The changes to the work directory, if the sample has fixtures or the subject ran in a sandbox."""


@dataclass(slots=True)
class TranscriptPair:
    """The transcripts of one sample on the two sides of a comparison."""

    a_case_key: str
    """The key of side A's case, which distinguishes the recordings of comparisons with the same side B."""
    a: Transcript
    """The transcript of side A, the baseline."""
    b: Transcript
    """The transcript of side B, the candidate."""


@dataclass(slots=True)
class TrialLimits:
    """The limits of one trial's subject, including its simulated user. A trial that exceeds one fails."""

    _: KW_ONLY
    max_calls: int | None = None
    """The maximum number of calls through the endpoint; 1,000 if absent."""
    max_cost_usd: float | None = None
    """The maximum cost, in US dollars."""
    max_tokens: int | None = None
    """The maximum number of input and output tokens."""


@dataclass(slots=True)
class Unobserved:
    """The data that a subject had no way to report, such as a program that writes only to standard output and makes no
call through the endpoint. A check on such data fails, because an empty value is not evidence."""

    _: KW_ONLY
    cost: bool = False
    """Whether the cost is unknown. Unlike `cost_unknown`, this does not mean that a paid call was made."""
    tokens: bool = False
    """Whether the token counts are unknown."""
    tool_calls: bool = False
    """Whether the tool calls and the number of model calls are unknown."""


@dataclass(slots=True)
class Usage:
    """Tokens and cost, summed over all turns."""

    _: KW_ONLY
    cache_read_tokens: int = 0
    """The input tokens read from the provider's cache."""
    cost_usd: float = 0.0
    """The cost in US dollars."""
    input_tokens: int = 0
    """All input tokens, cached ones included."""
    output_tokens: int = 0
    """All output tokens, reasoning included."""
    reasoning_tokens: int = 0
    """The output tokens used for reasoning."""


@dataclass(slots=True)
class WorkspaceChanges:
    """The changes that a subject made to its work directory, relative to its state after the setup commands."""

    _: KW_ONLY
    diff: str = ''
    """The changes to text files as a unified diff, with a line for each other changed file."""
    files: dict[str, FileChange] = field(default_factory=dict)
    """Each changed file, keyed by relative path."""
    sandboxed: bool = False
    """Whether the subject ran in a sandbox, so that its code must not be run outside one."""
    unsaved: list[str] = field(default_factory=list)
    """The paths that changed and whose new content was not saved, such as large files and `.git`."""


# The fields that a message has even if they have their default value.
ALWAYS_SENT_FIELDS = {
    "Agent": ["name", "version"],
    "AxisInfo": ["name", "values"],
    "CancelParams": ["id"],
    "CancelResult": ["cancelled"],
    "Classification": ["expected"],
    "CompareParams": ["eval", "sample", "target", "pair"],
    "ContentPart": ["type"],
    "Document": ["id"],
    "EvalInfo": ["name", "max_turns", "samples", "scorers", "targets"],
    "EventParams": ["eval", "kind", "request_id", "sample", "target"],
    "ExecuteResult": ["eval", "sample", "target", "transcript", "skipped"],
    "TextFileChange": ["kind", "executable"],
    "BinaryFileChange": ["kind", "base64", "executable"],
    "SymlinkFileChange": ["kind", "target"],
    "DeletedFileChange": ["kind"],
    "ImageSource": ["media_type", "path"],
    "InitializeParams": ["host", "protocol_version"],
    "InitializeResult": ["capabilities", "evals", "protocol_version", "study"],
    "KeyCorrections": ["restore", "withhold"],
    "ListResult": ["evals"],
    "ListSamplesParams": ["eval", "cursor"],
    "ListSamplesResult": ["samples"],
    "LogParams": ["message", "request_id"],
    "Observation": ["results"],
    "Origin": ["file", "function", "line"],
    "TextPart": ["kind", "text"],
    "ImagePart": ["kind", "media_type", "source"],
    "AudioPart": ["kind", "media_type", "source"],
    "FilePart": ["kind", "media_type", "source"],
    "JsonPart": ["kind", "json"],
    "Price": ["input", "output"],
    "RpcError": ["message", "code", "retryable"],
    "RunParams": ["eval", "sample", "target"],
    "RunResult": ["aggregate", "eval", "passed", "sample", "scores", "target", "transcript"],
    "SampleInfo": ["id"],
    "Score": ["pass", "reason", "scorer", "value"],
    "ScoreParams": ["eval", "sample", "target", "transcript"],
    "UriSource": ["uri"],
    "DataSource": ["data"],
    "Step": ["step_id", "source", "message"],
    "TargetInfo": ["label", "available"],
    "Timing": ["duration_ms"],
    "ToolCall": ["tool_call_id", "function_name", "arguments"],
    "Trajectory": ["schema_version", "agent", "steps"],
    "Transcript": ["final_response", "iterations", "tool_calls_count", "usage"],
    "TranscriptPair": ["a_case_key", "a", "b"],
    "Usage": ["cost_usd", "input_tokens", "output_tokens"],
    "WorkspaceChanges": ["diff", "files"],
}

ErrorKind: TypeAlias = Literal["subject"] | Literal["infra"]
FailureCode: TypeAlias = Literal["rate_limit"] | Literal["authentication"] | Literal["quota"] | Literal["model_not_found"] | Literal["unavailable"] | Literal["request"] | Literal["budget"]
FileChange: TypeAlias = TextFileChange | BinaryFileChange | SymlinkFileChange | DeletedFileChange
Mode: TypeAlias = Literal["live"] | Literal["record"] | Literal["replay"] | Literal["record_missing"] | Literal["replay_tools"]
Part: TypeAlias = TextPart | ImagePart | AudioPart | FilePart | JsonPart
Source: TypeAlias = UriSource | DataSource
StepContent: TypeAlias = str | list[ContentPart]
StepSource: TypeAlias = Literal["system"] | Literal["user"] | Literal["agent"] | str
