// The protocol's types, generated from schema/protocol.json by scripts/generate. Do not edit.

export const VERSION = "1.1";

/** The agent that produced a trajectory. */
export interface Agent {
  /** The agent's name. */
  name: string;
  /** The agent's version. */
  version: string;
  /** Producer-defined extension data. */
  extra?: Record<string, unknown>;
  /** The default model, which a step may override. */
  model_name?: string | null;
  /** The available tools, in OpenAI's function format. */
  tool_definitions?: unknown[];
  [unknown: string]: unknown;
}

/** A matrix dimension other than the target. */
export interface AxisInfo {
  /** Unique within its eval. */
  name: string;
  /** The axis values; each produces a case. */
  values: string[];
}

/** The parameters of `cancel`. */
export interface CancelParams {
  /** The id of the request to cancel. */
  id: number;
}

/** The result of `cancel`. */
export interface CancelResult {
  /** Whether the request was still in flight. */
  cancelled: boolean;
}

/** The labels of one trial of a classification task. */
export interface Classification {
  /** The sample's class. */
  expected: string;
  /** The class that the response names, or `None` if it names no single class. */
  predicted?: string | null;
}

/** The parameters of `compare`. Its result has two scores: with A shown first, and with B shown first.
A score's value is 1 if the judge chose B, 0 if it chose A, and 0.5 for a tie. */
export interface CompareParams {
  /** The eval's name. */
  eval: string;
  /** The sample's id. */
  sample: string;
  /** The target's label. */
  target: string;
  /** The transcripts to compare. */
  pair: TranscriptPair;
  /** How to meter the judge's calls. Requires the `meter` capability. */
  meter?: MeterSettings;
  /** The value on each axis. */
  params?: Record<string, string>;
  /** The trial's seed. */
  seed?: number | null;
  /** The zero-based trial index. */
  trial?: number;
  /** The number of trials; 0 means 1. */
  trials?: number;
}

/** A text, image or audio part of a message. */
export interface ContentPart {
  /** `text`, `image` or `audio`. */
  type: string;
  /** Producer-defined extension data. */
  extra?: Record<string, unknown>;
  /** The location of the media. */
  source?: ImageSource | null;
  /** The text of a text part. */
  text?: string | null;
  [unknown: string]: unknown;
}

/** A search result that the subject retrieved. A string converts into a document with that id and no text. */
export interface Document {
  /** The id that retrieval scorers compare with the sample's relevant ids. */
  id: string;
  /** The text that the groundedness scorer checks the response against. */
  text?: string;
}

/** An eval as its study lists it. */
export interface EvalInfo {
  /** Unique within its study. */
  name: string;
  /** Whether the scores determine the verdict even when the subject returns an error. */
  allow_errors?: boolean;
  /** The other dimensions of the matrix. */
  axes?: AxisInfo[];
  /** The eval's description. */
  description?: string;
  /** The eval's load error. If set, each of its cases fails with this message. */
  error?: string | null;
  /** Gate rules that must hold on each target, such as `mean(cost_usd) <= 0.02`. */
  gates?: string[];
  /** Whether a scorer calls a model that could cost money. */
  has_paid_scorer?: boolean;
  /** The maximum number of turns in a conversation. */
  max_turns?: number;
  /** Free-form metadata. */
  metadata?: Record<string, unknown>;
  /** The fraction of scored cases that must pass on each target. */
  min_pass_rate?: number | null;
  /** The number of trials of a case that must pass. */
  min_passing_trials?: number | null;
  /** Passed to `list_samples` to get the next page. */
  next_cursor?: string | null;
  /** The source location of the eval's definition. */
  origin?: Origin | null;
  /** The name of the judge that the `compare` method asks, if the eval has one. */
  pairwise_judge?: string | null;
  /** The samples, or their first page when there is a `next_cursor`. */
  samples?: SampleInfo[];
  /** The scorers' names. */
  scorers?: string[];
  /** The seed of the first trial. */
  seed?: number | null;
  /** The targets; an empty list means `sim`. */
  targets?: TargetInfo[];
  /** The timeout of one attempt, including scoring. */
  timeout_ms?: number | null;
  /** The limits on each trial's cost, tokens and calls. */
  trial_limits?: TrialLimits;
  /** The number of trials per case; 0 means 1. */
  trials?: number;
}

/** The parameters of the `event` notification. */
export interface EventParams {
  /** The eval's name. */
  eval?: string;
  /** `started`, `turn`, `tool_call`, `output` or `finished`. */
  kind?: string;
  /** The value on each axis. */
  params?: Record<string, string>;
  /** The id of the related request. */
  request_id?: number;
  /** The sample's id. */
  sample?: string;
  /** The target's label. */
  target?: string;
  /** For kind `output`: the new text. */
  text?: string | null;
  /** For kind `tool_call`: the tool's name. */
  tool?: string | null;
  /** For kind `turn`: the turn number. */
  turn?: number | null;
}

/** The result of `execute`. */
export interface ExecuteResult {
  /** The eval's name. */
  eval: string;
  /** The sample's id. */
  sample: string;
  /** The target's label. */
  target: string;
  /** The full transcript. */
  transcript: Transcript;
  /** The sample's turns, used later to check that the transcript matches the sample's current input. */
  input?: string[];
  /** The value on each axis. */
  params?: Record<string, string>;
  /** The trial's seed. */
  seed?: number | null;
  /** Whether the trial was skipped because the target is unavailable. */
  skipped?: boolean;
  /** The zero-based trial index. */
  trial?: number;
  /** The number of trials; 0 means 1. */
  trials?: number;
}

/** A text file, whose content is in the transcript's `files`. */
export interface TextFileChange {
  kind: "text";
  /** Whether the owner may execute it. */
  executable: boolean;
}

/** A binary file. */
export interface BinaryFileChange {
  kind: "binary";
  /** The content in Base64. */
  base64: string;
  /** Whether the owner may execute it. */
  executable: boolean;
}

/** A symbolic link. */
export interface SymlinkFileChange {
  kind: "symlink";
  /** The path that it points to. */
  target: string;
}

/** The file no longer exists. */
export interface DeletedFileChange {
  kind: "deleted";
}

/** The totals of a trajectory. */
export interface FinalMetrics {
  /** Producer-defined extension data. */
  extra?: Record<string, unknown>;
  /** Input tokens read from a cache. */
  total_cached_tokens?: number | null;
  /** Output tokens. */
  total_completion_tokens?: number | null;
  /** The cost in US dollars. */
  total_cost_usd?: number | null;
  /** Input tokens, cached ones included. */
  total_prompt_tokens?: number | null;
  /** The number of steps. */
  total_steps?: number | null;
  [unknown: string]: unknown;
}

/** The location of an image or an audio clip. */
export interface ImageSource {
  /** The media type, such as `image/png`. */
  media_type: string;
  /** A path or a URL. */
  path: string;
  [unknown: string]: unknown;
}

/** The parameters of `initialize`. */
export interface InitializeParams {
  /** The host's name. */
  host?: string;
  /** The host's version of the protocol. */
  protocol_version?: string;
  /** Whether the host ignores `event` notifications, so that a `concurrent` study may omit them. */
  quiet?: boolean;
  /** Run-wide settings. */
  settings?: Settings;
}

/** The result of `initialize`. */
export interface InitializeResult {
  /** The optional features supported in addition to `initialize`, `list` and `run`. */
  capabilities?: string[];
  /** Parameters, keyed by capability. */
  capability_params?: Record<string, unknown>;
  /** The number of evals. */
  evals?: number;
  /** The study's version of the protocol. */
  protocol_version?: string;
  /** The study's name. */
  study?: string;
  /** The study's own version. */
  study_version?: string | null;
}

/** The variables that a study's own targets show to be classified wrongly by their names and values. */
export interface KeyCorrections {
  /** The names of withheld variables that only free targets use. */
  restore?: string[];
  /** The names of variables in which the study has a real key of a paid provider. */
  withhold?: string[];
}

/** The result of `list`. */
export interface ListResult {
  /** The evals, each with its first page of samples. */
  evals: EvalInfo[];
  /** A host that withholds API keys restarts the study once with these corrections. */
  key_corrections?: KeyCorrections;
}

/** The parameters of `list_samples`. */
export interface ListSamplesParams {
  /** The eval's name. */
  eval: string;
  /** The `next_cursor` of the previous page. */
  cursor: string;
}

/** The result of `list_samples`. */
export interface ListSamplesResult {
  /** One page of samples. */
  samples: SampleInfo[];
  /** The cursor of the next page; absent on the last page. */
  next_cursor?: string | null;
}

/** The parameters of the `log` notification. */
export interface LogParams {
  /** The human-readable log message. */
  message?: string;
  /** The id of the related request; 0 if there is none. */
  request_id?: number;
}

/** How a study's endpoint meters the model calls of one trial. Requires the `meter` capability. */
export interface MeterSettings {
  /** How long a provider may send nothing but keep-alives; 10 minutes if absent. */
  idle_timeout_ms?: number | null;
  /** The absolute path of the directory that contains the run's spend ledger and call journals. */
  journal_directory?: string | null;
  /** The cap on the total spend in the ledger, in US dollars. */
  max_cost_usd?: number | null;
  /** The host's maximum number of retries, which scales how long a rate limit is waited for; 4 if absent. */
  max_retries?: number | null;
  /** Whether a rate-limit error is treated like any other outage, instead of waiting and repeating the call. */
  no_adaptive?: boolean;
  /** The limits of this trial. */
  trial_limits?: TrialLimits;
  /** The trial's name in the ledger and in journal file names. It is unique within the run. */
  trial_name?: string;
}

/** The results of a step's actions. */
export interface Observation {
  /** One result per action. */
  results: ObservationResult[];
  [unknown: string]: unknown;
}

/** The result of one action. */
export interface ObservationResult {
  /** The result. */
  content?: StepContent | null;
  /** Producer-defined extension data. */
  extra?: Record<string, unknown>;
  /** The id of the corresponding tool call in the same step. */
  source_call_id?: string | null;
  /** The subagents that did the work. */
  subagent_trajectory_ref?: SubagentTrajectoryRef[];
  [unknown: string]: unknown;
}

/** The source location of the function that defines an eval. */
export interface Origin {
  /** The source file. */
  file?: string;
  /** The function's path within its crate, such as `support::refunds`. */
  function?: string;
  /** The line number in `file`. */
  line?: number;
}

/** Plain text. */
export interface TextPart {
  kind: "text";
  /** The text. */
  text: string;
}

/** An image. */
export interface ImagePart {
  kind: "image";
  /** The media type, such as `image/png`. */
  media_type: string;
  /** The location or inline data. */
  source: Source;
}

/** An audio clip. */
export interface AudioPart {
  kind: "audio";
  /** The media type, such as `audio/wav`. */
  media_type: string;
  /** The location or inline data. */
  source: Source;
}

/** Any other file. */
export interface FilePart {
  kind: "file";
  /** The media type, such as `application/pdf`. */
  media_type: string;
  /** The location or inline data. */
  source: Source;
  /** The file name, which may be empty. */
  name?: string;
}

/** Structured data. */
export interface JsonPart {
  kind: "json";
  /** The data. */
  json: unknown;
}

/** A model's prices, in US dollars per million tokens. */
export interface Price {
  /** The price of input tokens. */
  input: number;
  /** The price of output tokens, including reasoning tokens. */
  output: number;
  /** The price of input tokens read from the provider's cache; defaults to `input`. */
  cache_read?: number | null;
  /** The price of input tokens written to the provider's cache; defaults to `input`. */
  cache_write?: number | null;
}

/** The error of a failed request. */
export interface RpcError {
  /** A human-readable description. */
  message: string;
  /** A JSON-RPC code; 0 when there is none. */
  code?: number;
  /** Machine-readable details. */
  data?: unknown;
  /** Whether the same request may succeed later. */
  retryable?: boolean;
}

/** The parameters of `run` and `execute`. */
export interface RunParams {
  /** The eval's name. */
  eval: string;
  /** The sample's id. */
  sample: string;
  /** The target's label. */
  target: string;
  /** Whether to return the full transcript. Requires the `full_run` capability. */
  full?: boolean;
  /** How to meter the trial's model calls. Requires the `meter` capability. */
  meter?: MeterSettings;
  /** The value on each axis. */
  params?: Record<string, string>;
  /** The trial's seed. */
  seed?: number | null;
  /** The zero-based trial index. */
  trial?: number;
  /** The number of trials; 0 means 1. */
  trials?: number;
}

/** One finished trial. The fields after `skipped` are added by the host. */
export interface RunResult {
  /** The mean of the applicable scores. */
  aggregate?: number;
  /** Whether the scores determine the verdict even when the subject returned an error. */
  allow_errors?: boolean;
  /** The id of the earlier run that this result was copied from. */
  carried_over?: string | null;
  /** The eval's name. */
  eval?: string;
  /** The sample's reference answer. */
  expected?: unknown;
  /** The fingerprint of the sample's content. */
  fingerprint?: string;
  /** The sample's turns. */
  input?: string[];
  /** The sample's metadata. */
  metadata?: Record<string, unknown>;
  /** The value on each axis. */
  params?: Record<string, string>;
  /** Whether the verdict is a pass. */
  passed?: boolean;
  /** The sample's index in its dataset, used to order reports. */
  position?: number;
  /** Whether a saved transcript was scored again, so that only the scorers incurred cost. */
  rescored?: boolean;
  /** The number of earlier attempts. */
  retries?: number;
  /** The cost of the earlier attempts, in US dollars. */
  retry_cost_usd?: number;
  /** The part of this result's cost that an earlier result paid for, in US dollars. */
  reused_cost_usd?: number;
  /** The sample's id. */
  sample?: string;
  /** One score per scorer. */
  scores?: Score[];
  /** The trial's seed. */
  seed?: number | null;
  /** The fingerprint of the target and the scorer list. */
  setup?: string;
  /** Why the trial was skipped. */
  skip_reason?: string | null;
  /** Whether the trial was skipped. */
  skipped?: boolean;
  /** The fingerprint of all that the transcript depends on: the sample's input, the target and the seed. */
  subject_fingerprint?: string;
  /** The sample's tags. */
  tags?: string[];
  /** The target's label. */
  target?: string;
  /** The subject's transcript. A summary omits the trajectory, files, events and stderr. */
  transcript?: Transcript;
  /** The zero-based trial index. */
  trial?: number;
  /** The number of trials; 0 means 1. */
  trials?: number;
}

/** A sample as its study lists it. */
export interface SampleInfo {
  /** Unique within its eval. */
  id: string;
  /** An opaque string that changes whenever the sample's content changes. */
  fingerprint?: string;
  /** The XXH64 hash of the compact JSON array `[input, expected]`, as 16 hexadecimal digits. */
  input_fingerprint?: string;
  /** Free-form metadata. */
  metadata?: Record<string, unknown>;
  /** Like `fingerprint`, but independent of the expected answer and the tags. Empty means the same as `fingerprint`. */
  subject_fingerprint?: string;
  /** Labels for selection. */
  tags?: string[];
}

/** A scorer's result: a value from 0 to 1, a pass flag and a reason. */
export interface Score {
  /** With `na`: `value` and `pass` are valid and reported, but do not affect the verdict. */
  advisory?: boolean;
  /** No gate tolerates a failure of this score. */
  binding?: boolean;
  /** The expected and the predicted class, if the scorer grades a classification. */
  classification?: Classification | null;
  /** The scorer's own cost, in US dollars. */
  cost_usd?: number;
  /** Whether the score is excluded from the verdict and the aggregate. */
  na?: boolean;
  /** With `na`: the scorer applies but was not run, such as a judge without an API key, so the trial cannot pass. */
  not_run?: boolean;
  /** With `na`: the scorer applies but could not produce a result, so the trial cannot pass. */
  outage?: boolean;
  /** Whether the transcript passed this scorer. */
  pass?: boolean;
  /** An explanation, typically with the expected and the actual value. */
  reason?: string;
  /** The scorer's name. */
  scorer?: string;
  /** The label of a target that the scorer called, and that has no known price. */
  unpriced?: string | null;
  /** From 0 to 1. */
  value?: number;
}

/** The parameters of `score`. */
export interface ScoreParams {
  /** The eval's name. */
  eval: string;
  /** The sample's id. */
  sample: string;
  /** The target's label. */
  target: string;
  /** The transcript to score. */
  transcript: Transcript;
  /** How to meter the trial's model calls. Requires the `meter` capability. */
  meter?: MeterSettings;
  /** The value on each axis. */
  params?: Record<string, string>;
  /** The trial's seed. */
  seed?: number | null;
  /** The zero-based trial index. */
  trial?: number;
  /** The number of trials; 0 means 1. */
  trials?: number;
}

/** Run-wide settings that the host sends in `initialize`. */
export interface Settings {
  /** The source of model responses. */
  mode?: Mode;
  /** The absolute path of a `genai-prices` data file, whose list prices override the bundled ones. */
  price_file?: string | null;
  /** Prices by target label, which override the targets' own prices. */
  prices?: Record<string, Price>;
}

/** A URL or a path. */
export interface UriSource {
  uri: string;
}

/** Inline base64-encoded data. */
export interface DataSource {
  data: string;
}

/** One message, with the tool calls that it made and their results. */
export interface Step {
  /** The one-based step index. */
  step_id: number;
  /** The step's originator. */
  source: StepSource;
  /** Producer-defined extension data. */
  extra?: Record<string, unknown>;
  /** Whether the step was copied from an earlier trajectory. */
  is_copied_context?: boolean | null;
  /** The number of model calls; 0 for a step generated by code. */
  llm_call_count?: number | null;
  /** The message content. */
  message?: StepContent;
  /** The step's tokens and cost. */
  metrics?: StepMetrics | null;
  /** The model that generated the step. */
  model_name?: string | null;
  /** The results of the step's actions. */
  observation?: Observation | null;
  /** The model's reasoning. */
  reasoning_content?: string | null;
  /** The requested reasoning effort, as a string or a number. */
  reasoning_effort?: unknown;
  /** The step's time, in ISO 8601. */
  timestamp?: string | null;
  /** The tool calls made in this step. */
  tool_calls?: ToolCall[];
  [unknown: string]: unknown;
}

/** The tokens and cost of one step. */
export interface StepMetrics {
  /** Input tokens read from a cache. */
  cached_tokens?: number | null;
  /** The output's token ids. */
  completion_token_ids?: number[] | null;
  /** Output tokens. */
  completion_tokens?: number | null;
  /** The cost in US dollars. */
  cost_usd?: number | null;
  /** Producer-defined extension data. */
  extra?: Record<string, unknown>;
  /** The log probability of each output token. */
  logprobs?: number[] | null;
  /** The input's token ids. */
  prompt_token_ids?: number[] | null;
  /** Input tokens, cached ones included. */
  prompt_tokens?: number | null;
  [unknown: string]: unknown;
}

/** A reference to a subagent's trajectory. */
export interface SubagentTrajectoryRef {
  /** Producer-defined extension data. */
  extra?: Record<string, unknown>;
  /** The subagent's session. */
  session_id?: string | null;
  /** The id of a trajectory embedded in the root. */
  trajectory_id?: string | null;
  /** The path or URL of the trajectory. */
  trajectory_path?: string | null;
  [unknown: string]: unknown;
}

/** A target as its study lists it. */
export interface TargetInfo {
  /** Unique within its eval. */
  label: string;
  /** The cases of an unavailable target are skipped. */
  available?: boolean;
  /** An opaque string that changes with the base URL that the eval sets on this target; empty if it sets none. */
  base_url_fingerprint?: string;
  /** Whether calls are free of charge. The provider `sim` always is. */
  free?: boolean;
  /** Free-form metadata. */
  metadata?: Record<string, unknown>;
  /** The provider's name for the model. */
  model?: string;
  /** The token prices, which the host applies to usage that is reported without a cost. */
  price?: Price | null;
  /** Targets of one provider share its rate limit. */
  provider?: string;
  /** Why the target is unavailable, and how to fix that. */
  skip_reason?: string | null;
  /** Whether no case on this target can pass, such as when a non-advisory judge has no API key. */
  unscored?: boolean;
}

/** A subject's latency. */
export interface Timing {
  /** The total duration. Measured automatically if the subject leaves it at 0. */
  duration_ms?: number;
  /** The time until the first token of the response. */
  time_to_first_token_ms?: number | null;
}

/** A tool call. */
export interface ToolCall {
  /** Unique within its step. */
  tool_call_id: string;
  /** The tool's name. */
  function_name: string;
  /** The arguments, as a JSON object. */
  arguments?: unknown;
  /** Producer-defined extension data. */
  extra?: Record<string, unknown>;
  [unknown: string]: unknown;
}

/** The record of an agent's steps in one session. */
export interface Trajectory {
  /** The schema version, such as `ATIF-v1.8`. */
  schema_version: string;
  /** The agent that performed the steps. */
  agent: Agent;
  /** The steps, numbered from 1. */
  steps: Step[];
  /** The file in which the session continues. */
  continued_trajectory_ref?: string | null;
  /** Producer-defined extension data. */
  extra?: Record<string, unknown>;
  /** Totals, which override the sums over the steps. */
  final_metrics?: FinalMetrics | null;
  /** Free-form notes from the producer. */
  notes?: string | null;
  /** The session's id. */
  session_id?: string | null;
  /** The trajectories of subagents. */
  subagent_trajectories?: Trajectory[];
  /** The id by which a parent trajectory refers to this one. */
  trajectory_id?: string | null;
  [unknown: string]: unknown;
}

/** A subject's outcome, in the common format that scorers and reports read. */
export interface Transcript {
  /** The sample's attachments, for display in reports. */
  attachments?: Part[];
  /** Whether a model call had no known price, so that `usage.cost_usd` is a lower bound. */
  cost_unknown?: boolean;
  /** The error that prevented the subject from finishing. */
  error?: string | null;
  /** The cause of `error`, if a call failed. Without it, an infrastructure error is classified by its message. */
  error_code?: FailureCode | null;
  /** The origin of `error`. */
  error_kind?: ErrorKind;
  /** The subject's raw events, in its own format. */
  events?: unknown[];
  /** The files in the work directory after the subject finished, keyed by relative path. */
  files?: Record<string, string>;
  /** The subject's final response. */
  final_response?: string;
  /** The number of model replies that were cut off, blocked or discarded, keyed by stop reason, such as `max_tokens`. */
  incomplete_replies?: Record<string, number>;
  /** Set only in the error data of a request that was cancelled while a judge was waiting: the finished scores,
followed by that judge's outage. */
  interrupted_scores?: Score[];
  /** The number of model calls. */
  iterations?: number;
  /** Free-form metadata, available to `--group-by`. */
  metadata?: Record<string, unknown>;
  /** Custom metrics reported by the subject, keyed by name. */
  metrics?: Record<string, number>;
  /** The response as content parts, if it is not only text. */
  output?: Part[];
  /** Whether model responses came from a recording, so that `usage.cost_usd` was not spent again. */
  replayed?: boolean;
  /** If only some model calls were replayed, their part of `usage.cost_usd`, which was not spent again. */
  replayed_cost_usd?: number;
  /** Whether the middle of `final_response` was removed because it exceeded a size limit. */
  response_truncated?: boolean;
  /** The documents that the subject retrieved, best first. */
  retrieved?: Document[];
  /** On a rate limit error: the retry delay that the provider requested. */
  retry_after_ms?: number | null;
  /** The initial files, for diffs in reports: each file's original text, or null if it is unchanged. */
  seeded_files?: Record<string, string | null>;
  /** The program's captured standard error. */
  stderr?: string;
  /** Duration and time to first token. */
  timing?: Timing;
  /** The names of the tools called, in order. */
  tool_calls?: string[];
  /** The number of tool calls. */
  tool_calls_count?: number;
  /** The full trajectory. Flat fields that are left empty are derived from it. */
  trajectory?: Trajectory | null;
  /** The keys of `files` whose content is binary or was truncated. Absent if the subject does not report this. */
  truncated_files?: string[] | null;
  /** The data that the subject had no way to report. */
  unobserved?: Unobserved;
  /** Tokens and cost. */
  usage?: Usage;
  /** The changes to the work directory, if the sample has fixtures or the subject ran in a sandbox. */
  workspace?: WorkspaceChanges | null;
}

/** The transcripts of one sample on the two sides of a comparison. */
export interface TranscriptPair {
  /** The key of side A's case, which distinguishes the recordings of comparisons with the same side B. */
  a_case_key: string;
  /** The transcript of side A, the baseline. */
  a: Transcript;
  /** The transcript of side B, the candidate. */
  b: Transcript;
}

/** The limits of one trial's subject, including its simulated user. A trial that exceeds one fails. */
export interface TrialLimits {
  /** The maximum number of calls through the endpoint; 1,000 if absent. */
  max_calls?: number | null;
  /** The maximum cost, in US dollars. */
  max_cost_usd?: number | null;
  /** The maximum number of input and output tokens. */
  max_tokens?: number | null;
}

/** The data that a subject had no way to report, such as a program that writes only to standard output and makes no
call through the endpoint. A check on such data fails, because an empty value is not evidence. */
export interface Unobserved {
  /** Whether the cost is unknown. Unlike `cost_unknown`, this does not mean that a paid call was made. */
  cost?: boolean;
  /** Whether the token counts are unknown. */
  tokens?: boolean;
  /** Whether the tool calls and the number of model calls are unknown. */
  tool_calls?: boolean;
}

/** Tokens and cost, summed over all turns. */
export interface Usage {
  /** The input tokens read from the provider's cache. */
  cache_read_tokens?: number;
  /** The cost in US dollars. */
  cost_usd?: number;
  /** All input tokens, cached ones included. */
  input_tokens?: number;
  /** All output tokens, reasoning included. */
  output_tokens?: number;
  /** The output tokens used for reasoning. */
  reasoning_tokens?: number;
}

/** The changes that a subject made to its work directory, relative to its state after the setup commands. */
export interface WorkspaceChanges {
  /** The changes to text files as a unified diff, with a line for each other changed file. */
  diff?: string;
  /** Each changed file, keyed by relative path. */
  files?: Record<string, FileChange>;
  /** Whether the subject ran in a sandbox, so that its code must not be run outside one. */
  sandboxed?: boolean;
  /** The paths that changed and whose new content was not saved, such as large files and `.git`. */
  unsaved?: string[];
}

export type ErrorKind = "subject" | "infra";
export type FailureCode = "rate_limit" | "authentication" | "quota" | "model_not_found" | "unavailable" | "request" | "budget";
export type FileChange = TextFileChange | BinaryFileChange | SymlinkFileChange | DeletedFileChange;
export type Mode = "live" | "record" | "replay" | "record_missing" | "replay_tools";
export type Part = TextPart | ImagePart | AudioPart | FilePart | JsonPart;
export type Source = UriSource | DataSource;
export type StepContent = string | ContentPart[];
export type StepSource = "system" | "user" | "agent" | string;

export interface Types {
  ErrorKind: ErrorKind;
  FailureCode: FailureCode;
  FileChange: FileChange;
  Mode: Mode;
  Part: Part;
  Source: Source;
  StepContent: StepContent;
  StepSource: StepSource;
  Agent: Agent;
  AxisInfo: AxisInfo;
  CancelParams: CancelParams;
  CancelResult: CancelResult;
  Classification: Classification;
  CompareParams: CompareParams;
  ContentPart: ContentPart;
  Document: Document;
  EvalInfo: EvalInfo;
  EventParams: EventParams;
  ExecuteResult: ExecuteResult;
  TextFileChange: TextFileChange;
  BinaryFileChange: BinaryFileChange;
  SymlinkFileChange: SymlinkFileChange;
  DeletedFileChange: DeletedFileChange;
  FinalMetrics: FinalMetrics;
  ImageSource: ImageSource;
  InitializeParams: InitializeParams;
  InitializeResult: InitializeResult;
  KeyCorrections: KeyCorrections;
  ListResult: ListResult;
  ListSamplesParams: ListSamplesParams;
  ListSamplesResult: ListSamplesResult;
  LogParams: LogParams;
  MeterSettings: MeterSettings;
  Observation: Observation;
  ObservationResult: ObservationResult;
  Origin: Origin;
  TextPart: TextPart;
  ImagePart: ImagePart;
  AudioPart: AudioPart;
  FilePart: FilePart;
  JsonPart: JsonPart;
  Price: Price;
  RpcError: RpcError;
  RunParams: RunParams;
  RunResult: RunResult;
  SampleInfo: SampleInfo;
  Score: Score;
  ScoreParams: ScoreParams;
  Settings: Settings;
  UriSource: UriSource;
  DataSource: DataSource;
  Step: Step;
  StepMetrics: StepMetrics;
  SubagentTrajectoryRef: SubagentTrajectoryRef;
  TargetInfo: TargetInfo;
  Timing: Timing;
  ToolCall: ToolCall;
  Trajectory: Trajectory;
  Transcript: Transcript;
  TranscriptPair: TranscriptPair;
  TrialLimits: TrialLimits;
  Unobserved: Unobserved;
  Usage: Usage;
  WorkspaceChanges: WorkspaceChanges;
}

export const SHAPES = {
  ErrorKind: ["either", ["const", "subject"], ["const", "infra"]],
  FailureCode: ["either", ["const", "rate_limit"], ["const", "authentication"], ["const", "quota"], ["const", "model_not_found"], ["const", "unavailable"], ["const", "request"], ["const", "budget"]],
  FileChange: ["either", "TextFileChange", "BinaryFileChange", "SymlinkFileChange", "DeletedFileChange"],
  Mode: ["either", ["const", "live"], ["const", "record"], ["const", "replay"], ["const", "record_missing"], ["const", "replay_tools"]],
  Part: ["either", "TextPart", "ImagePart", "AudioPart", "FilePart", "JsonPart"],
  Source: ["either", "UriSource", "DataSource"],
  StepContent: ["either", "string", ["list", "ContentPart"]],
  StepSource: ["either", ["const", "system"], ["const", "user"], ["const", "agent"], "string"],
  Agent: ["record", {"name": "string", "version": "string", "extra": ["map", "json"], "model_name": ["either", "string", "null"], "tool_definitions": ["list", "json"]}, ["name", "version"], true],
  AxisInfo: ["record", {"name": "string", "values": ["list", "string"]}, ["name", "values"], false],
  CancelParams: ["record", {"id": "integer"}, ["id"], false],
  CancelResult: ["record", {"cancelled": "boolean"}, ["cancelled"], false],
  Classification: ["record", {"expected": "string", "predicted": ["either", "string", "null"]}, ["expected"], false],
  CompareParams: ["record", {"eval": "string", "sample": "string", "target": "string", "pair": "TranscriptPair", "meter": "MeterSettings", "params": ["map", "string"], "seed": ["either", "integer", "null"], "trial": "integer", "trials": "integer"}, ["eval", "sample", "target", "pair"], false],
  ContentPart: ["record", {"type": "string", "extra": ["map", "json"], "source": ["either", "ImageSource", "null"], "text": ["either", "string", "null"]}, ["type"], true],
  Document: ["record", {"id": "string", "text": "string"}, ["id"], false],
  EvalInfo: ["record", {"name": "string", "allow_errors": "boolean", "axes": ["list", "AxisInfo"], "description": "string", "error": ["either", "string", "null"], "gates": ["list", "string"], "has_paid_scorer": "boolean", "max_turns": "integer", "metadata": ["map", "json"], "min_pass_rate": ["either", "number", "null"], "min_passing_trials": ["either", "integer", "null"], "next_cursor": ["either", "string", "null"], "origin": ["either", "Origin", "null"], "pairwise_judge": ["either", "string", "null"], "samples": ["list", "SampleInfo"], "scorers": ["list", "string"], "seed": ["either", "integer", "null"], "targets": ["list", "TargetInfo"], "timeout_ms": ["either", "integer", "null"], "trial_limits": "TrialLimits", "trials": "integer"}, ["name"], false],
  EventParams: ["record", {"eval": "string", "kind": "string", "params": ["map", "string"], "request_id": "integer", "sample": "string", "target": "string", "text": ["either", "string", "null"], "tool": ["either", "string", "null"], "turn": ["either", "integer", "null"]}, [], false],
  ExecuteResult: ["record", {"eval": "string", "sample": "string", "target": "string", "transcript": "Transcript", "input": ["list", "string"], "params": ["map", "string"], "seed": ["either", "integer", "null"], "skipped": "boolean", "trial": "integer", "trials": "integer"}, ["eval", "sample", "target", "transcript"], false],
  TextFileChange: ["record", {"kind": ["const", "text"], "executable": "boolean"}, ["kind", "executable"], false],
  BinaryFileChange: ["record", {"kind": ["const", "binary"], "base64": "string", "executable": "boolean"}, ["kind", "base64", "executable"], false],
  SymlinkFileChange: ["record", {"kind": ["const", "symlink"], "target": "string"}, ["kind", "target"], false],
  DeletedFileChange: ["record", {"kind": ["const", "deleted"]}, ["kind"], false],
  FinalMetrics: ["record", {"extra": ["map", "json"], "total_cached_tokens": ["either", "integer", "null"], "total_completion_tokens": ["either", "integer", "null"], "total_cost_usd": ["either", "number", "null"], "total_prompt_tokens": ["either", "integer", "null"], "total_steps": ["either", "integer", "null"]}, [], true],
  ImageSource: ["record", {"media_type": "string", "path": "string"}, ["media_type", "path"], true],
  InitializeParams: ["record", {"host": "string", "protocol_version": "string", "quiet": "boolean", "settings": "Settings"}, [], false],
  InitializeResult: ["record", {"capabilities": ["list", "string"], "capability_params": ["map", "json"], "evals": "integer", "protocol_version": "string", "study": "string", "study_version": ["either", "string", "null"]}, [], false],
  KeyCorrections: ["record", {"restore": ["list", "string"], "withhold": ["list", "string"]}, [], false],
  ListResult: ["record", {"evals": ["list", "EvalInfo"], "key_corrections": "KeyCorrections"}, ["evals"], false],
  ListSamplesParams: ["record", {"eval": "string", "cursor": "string"}, ["eval", "cursor"], false],
  ListSamplesResult: ["record", {"samples": ["list", "SampleInfo"], "next_cursor": ["either", "string", "null"]}, ["samples"], false],
  LogParams: ["record", {"message": "string", "request_id": "integer"}, [], false],
  MeterSettings: ["record", {"idle_timeout_ms": ["either", "integer", "null"], "journal_directory": ["either", "string", "null"], "max_cost_usd": ["either", "number", "null"], "max_retries": ["either", "integer", "null"], "no_adaptive": "boolean", "trial_limits": "TrialLimits", "trial_name": "string"}, [], false],
  Observation: ["record", {"results": ["list", "ObservationResult"]}, ["results"], true],
  ObservationResult: ["record", {"content": ["either", "StepContent", "null"], "extra": ["map", "json"], "source_call_id": ["either", "string", "null"], "subagent_trajectory_ref": ["list", "SubagentTrajectoryRef"]}, [], true],
  Origin: ["record", {"file": "string", "function": "string", "line": "integer"}, [], false],
  TextPart: ["record", {"kind": ["const", "text"], "text": "string"}, ["kind", "text"], false],
  ImagePart: ["record", {"kind": ["const", "image"], "media_type": "string", "source": "Source"}, ["kind", "media_type", "source"], false],
  AudioPart: ["record", {"kind": ["const", "audio"], "media_type": "string", "source": "Source"}, ["kind", "media_type", "source"], false],
  FilePart: ["record", {"kind": ["const", "file"], "media_type": "string", "source": "Source", "name": "string"}, ["kind", "media_type", "source"], false],
  JsonPart: ["record", {"kind": ["const", "json"], "json": "json"}, ["kind", "json"], false],
  Price: ["record", {"input": "number", "output": "number", "cache_read": ["either", "number", "null"], "cache_write": ["either", "number", "null"]}, ["input", "output"], false],
  RpcError: ["record", {"message": "string", "code": "integer", "data": "json", "retryable": "boolean"}, ["message"], false],
  RunParams: ["record", {"eval": "string", "sample": "string", "target": "string", "full": "boolean", "meter": "MeterSettings", "params": ["map", "string"], "seed": ["either", "integer", "null"], "trial": "integer", "trials": "integer"}, ["eval", "sample", "target"], false],
  RunResult: ["record", {"aggregate": "number", "allow_errors": "boolean", "carried_over": ["either", "string", "null"], "eval": "string", "expected": "json", "fingerprint": "string", "input": ["list", "string"], "metadata": ["map", "json"], "params": ["map", "string"], "passed": "boolean", "position": "integer", "rescored": "boolean", "retries": "integer", "retry_cost_usd": "number", "reused_cost_usd": "number", "sample": "string", "scores": ["list", "Score"], "seed": ["either", "integer", "null"], "setup": "string", "skip_reason": ["either", "string", "null"], "skipped": "boolean", "subject_fingerprint": "string", "tags": ["list", "string"], "target": "string", "transcript": "Transcript", "trial": "integer", "trials": "integer"}, [], false],
  SampleInfo: ["record", {"id": "string", "fingerprint": "string", "input_fingerprint": "string", "metadata": ["map", "json"], "subject_fingerprint": "string", "tags": ["list", "string"]}, ["id"], false],
  Score: ["record", {"advisory": "boolean", "binding": "boolean", "classification": ["either", "Classification", "null"], "cost_usd": "number", "na": "boolean", "not_run": "boolean", "outage": "boolean", "pass": "boolean", "reason": "string", "scorer": "string", "unpriced": ["either", "string", "null"], "value": "number"}, [], false],
  ScoreParams: ["record", {"eval": "string", "sample": "string", "target": "string", "transcript": "Transcript", "meter": "MeterSettings", "params": ["map", "string"], "seed": ["either", "integer", "null"], "trial": "integer", "trials": "integer"}, ["eval", "sample", "target", "transcript"], false],
  Settings: ["record", {"mode": "Mode", "price_file": ["either", "string", "null"], "prices": ["map", "Price"]}, [], false],
  UriSource: ["record", {"uri": "string"}, ["uri"], false],
  DataSource: ["record", {"data": "string"}, ["data"], false],
  Step: ["record", {"step_id": "integer", "source": "StepSource", "extra": ["map", "json"], "is_copied_context": ["either", "boolean", "null"], "llm_call_count": ["either", "integer", "null"], "message": "StepContent", "metrics": ["either", "StepMetrics", "null"], "model_name": ["either", "string", "null"], "observation": ["either", "Observation", "null"], "reasoning_content": ["either", "string", "null"], "reasoning_effort": "json", "timestamp": ["either", "string", "null"], "tool_calls": ["list", "ToolCall"]}, ["step_id", "source"], true],
  StepMetrics: ["record", {"cached_tokens": ["either", "integer", "null"], "completion_token_ids": ["either", ["list", "integer"], "null"], "completion_tokens": ["either", "integer", "null"], "cost_usd": ["either", "number", "null"], "extra": ["map", "json"], "logprobs": ["either", ["list", "number"], "null"], "prompt_token_ids": ["either", ["list", "integer"], "null"], "prompt_tokens": ["either", "integer", "null"]}, [], true],
  SubagentTrajectoryRef: ["record", {"extra": ["map", "json"], "session_id": ["either", "string", "null"], "trajectory_id": ["either", "string", "null"], "trajectory_path": ["either", "string", "null"]}, [], true],
  TargetInfo: ["record", {"label": "string", "available": "boolean", "base_url_fingerprint": "string", "free": "boolean", "metadata": ["map", "json"], "model": "string", "price": ["either", "Price", "null"], "provider": "string", "skip_reason": ["either", "string", "null"], "unscored": "boolean"}, ["label"], false],
  Timing: ["record", {"duration_ms": "integer", "time_to_first_token_ms": ["either", "integer", "null"]}, [], false],
  ToolCall: ["record", {"tool_call_id": "string", "function_name": "string", "arguments": "json", "extra": ["map", "json"]}, ["tool_call_id", "function_name"], true],
  Trajectory: ["record", {"schema_version": "string", "agent": "Agent", "steps": ["list", "Step"], "continued_trajectory_ref": ["either", "string", "null"], "extra": ["map", "json"], "final_metrics": ["either", "FinalMetrics", "null"], "notes": ["either", "string", "null"], "session_id": ["either", "string", "null"], "subagent_trajectories": ["list", "Trajectory"], "trajectory_id": ["either", "string", "null"]}, ["schema_version", "agent", "steps"], true],
  Transcript: ["record", {"attachments": ["list", "Part"], "cost_unknown": "boolean", "error": ["either", "string", "null"], "error_code": ["either", "FailureCode", "null"], "error_kind": "ErrorKind", "events": ["list", "json"], "files": ["map", "string"], "final_response": "string", "incomplete_replies": ["map", "integer"], "interrupted_scores": ["list", "Score"], "iterations": "integer", "metadata": ["map", "json"], "metrics": ["map", "number"], "output": ["list", "Part"], "replayed": "boolean", "replayed_cost_usd": "number", "response_truncated": "boolean", "retrieved": ["list", "Document"], "retry_after_ms": ["either", "integer", "null"], "seeded_files": ["map", ["either", "string", "null"]], "stderr": "string", "timing": "Timing", "tool_calls": ["list", "string"], "tool_calls_count": "integer", "trajectory": ["either", "Trajectory", "null"], "truncated_files": ["either", ["list", "string"], "null"], "unobserved": "Unobserved", "usage": "Usage", "workspace": ["either", "WorkspaceChanges", "null"]}, [], false],
  TranscriptPair: ["record", {"a_case_key": "string", "a": "Transcript", "b": "Transcript"}, ["a_case_key", "a", "b"], false],
  TrialLimits: ["record", {"max_calls": ["either", "integer", "null"], "max_cost_usd": ["either", "number", "null"], "max_tokens": ["either", "integer", "null"]}, [], false],
  Unobserved: ["record", {"cost": "boolean", "tokens": "boolean", "tool_calls": "boolean"}, [], false],
  Usage: ["record", {"cache_read_tokens": "integer", "cost_usd": "number", "input_tokens": "integer", "output_tokens": "integer", "reasoning_tokens": "integer"}, [], false],
  WorkspaceChanges: ["record", {"diff": "string", "files": ["map", "FileChange"], "sandboxed": "boolean", "unsaved": ["list", "string"]}, [], false],
} as const;
