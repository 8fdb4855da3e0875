"""Loads, validates and lists a study's evals, and resolves the eval, sample and target of a request."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import NamedTuple, TypeVar

from ._codec import ShapeError, decode
from ._dataset import DatasetError
from ._eval import Eval
from ._job import format_error
from ._json import ABSENT, dumps, to_display_string, to_json_data
from ._sample import Sample, build_target_info, compute_sample_fingerprint, compute_subject_fingerprint, target
from ._scorer import Scorer, format_list, format_value
from ._secrets import SecretMasker, mask_and_truncate
from .wire import AxisInfo, EvalInfo, ListSamplesResult, RunParams, SampleInfo, ScoreParams, TargetInfo

T = TypeVar("T")

# Placeholder sample of an eval that failed to load, so that a host without load error support reports a failure.
_LOAD_ERROR_SAMPLE = SampleInfo("load")
# Size limit of a response, applied in addition to `page_size` because metadata may contain whole documents.
_MAX_RESPONSE_CHARACTERS = 16 << 20
_SAMPLE_OVERHEAD_CHARACTERS = 80


class InvalidRequestError(LookupError):
    """A request names an unknown or invalid eval, sample, target or cursor."""


class _ValidationError(Exception):
    """An eval's definition is invalid."""


class ResolvedCase(NamedTuple):
    eval: Eval
    sample: Sample
    target: TargetInfo


class CatalogEntry:
    """A loaded eval. Samples and targets are keyed by masked name, because the host only receives masked names."""

    def __init__(self, eval: Eval, masker: SecretMasker) -> None:
        self.eval = eval
        try:
            self.info = _build_eval_info(eval)
            samples = list(eval.samples() if callable(eval.samples) else eval.samples)
            self.sample_infos = [_build_sample_info(sample) for sample in samples]
            _check_unique("samples", (sample.id for sample in samples))
            _check_sample_fields(eval, samples)
            self.samples = {masker.mask(sample.id): sample for sample in samples}
            self.targets = {masker.mask(info.label): info for info in self.info.targets}
        except (_ValidationError, ShapeError, DatasetError) as error:
            self.set_load_error(str(error))
        except Exception as error:
            self.set_load_error(format_error(error))

    def set_load_error(self, error: str) -> None:
        self.info = EvalInfo(
            self.eval.name, targets=[build_target_info(target("sim"))], error=error, origin=self.eval.origin
        )
        self.sample_infos = [_LOAD_ERROR_SAMPLE]


class Catalog:
    def __init__(self, evals: Sequence[Eval], page_size: int) -> None:
        self._page_size = page_size
        self._entries: dict[str, CatalogEntry] = {}
        masker = SecretMasker()
        for eval in evals:
            if first := self._entries.get(masker.mask(eval.name)):
                locations = " and at ".join(f"{each.origin.file}:{each.origin.line}" for each in (first.eval, eval))
                first.set_load_error(f"two evals have this name, at {locations}; rename one of them")
            else:
                self._entries[masker.mask(eval.name)] = CatalogEntry(eval, masker)

    def list_entries(self) -> list[CatalogEntry]:
        return list(self._entries.values())

    def list_evals(self) -> list[EvalInfo]:
        evals, remaining_characters = [], _MAX_RESPONSE_CHARACTERS
        for entry in self._entries.values():
            page, remaining_characters = self._build_page(entry.sample_infos, 0, remaining_characters)
            evals.append(replace(entry.info, samples=page.samples, next_cursor=page.next_cursor))
        return evals

    def list_samples(self, eval: str, cursor: str) -> ListSamplesResult:
        sample_infos = _look_up(self._entries, "eval", eval).sample_infos
        if not cursor.isdecimal():
            raise InvalidRequestError(f"{cursor!r} is not a cursor of this study; pass a `next_cursor`")
        return self._build_page(sample_infos, int(cursor), _MAX_RESPONSE_CHARACTERS)[0]

    def _build_page(
        self, sample_infos: list[SampleInfo], start: int, remaining_characters: int
    ) -> tuple[ListSamplesResult, int]:
        """Returns the page that begins at index `start`, and the response's remaining character budget."""
        end = start
        while end < min(start + self._page_size, len(sample_infos)) and remaining_characters > 0:
            sample = sample_infos[end]
            remaining_characters -= len(sample.id) + sum(map(len, sample.tags)) + _SAMPLE_OVERHEAD_CHARACTERS
            remaining_characters -= len(dumps(sample.metadata)) if sample.metadata else 0
            end += 1
        return ListSamplesResult(
            sample_infos[start:end], next_cursor=str(end) if end < len(sample_infos) else None
        ), remaining_characters

    def resolve_case(self, params: RunParams | ScoreParams) -> ResolvedCase:
        entry = _look_up(self._entries, "eval", params.eval)
        if entry.info.error:
            raise InvalidRequestError(f"the eval {params.eval!r} did not load: {entry.info.error}")
        return ResolvedCase(
            entry.eval,
            _look_up(entry.samples, "sample", params.sample),
            _look_up(entry.targets, "target", params.target),
        )


def _look_up(items: Mapping[str, T], kind: str, name: str) -> T:
    if name not in items:
        raise InvalidRequestError(f"the study has no {kind} named {name!r}; list it again")
    return items[name]


def _build_eval_info(eval: Eval) -> EvalInfo:
    if not eval.scorers:
        raise _ValidationError("it has no scorers, so nothing could pass; add some to `scorers`")
    for scorer in eval.scorers:
        if not isinstance(scorer, Scorer):
            raise ShapeError("each scorer", "made like `mira.succeeded()` or `mira.scorer(name, function)`", scorer)
        if scorer.flaw:
            raise _ValidationError(f"the scorer {scorer.name} cannot work: {scorer.flaw}")
    if eval.min_pass_rate is not None and not 0 <= eval.min_pass_rate <= 1:
        raise _ValidationError(f"min_pass_rate is {eval.min_pass_rate}, and a rate is from 0 to 1")
    if eval.min_passing_trials is not None and not eval.min_passing_trials >= 1:
        raise _ValidationError(
            f"min_passing_trials is {eval.min_passing_trials}, which needs no evidence; make it 1 or more"
        )
    if isinstance(eval.targets, str):
        raise ShapeError("targets", "a list", eval.targets)
    targets = [build_target_info(target(each) if isinstance(each, str) else each) for each in eval.targets or ["sim"]]
    _check_unique("targets", (each.label for each in targets))
    info = EvalInfo(
        eval.name,
        description=eval.description,
        scorers=[scorer.name for scorer in eval.scorers],
        targets=targets,
        axes=[_build_axis_info(name, values) for name, values in eval.axes.items()],
        max_turns=eval.max_turns,
        trials=eval.trials,
        seed=eval.seed,
        metadata=dict(eval.metadata),
        timeout_ms=eval.timeout_ms,
        min_pass_rate=eval.min_pass_rate,
        min_passing_trials=eval.min_passing_trials,
        allow_errors=eval.allow_errors,
        gates=[eval.gates] if isinstance(eval.gates, str) else list(eval.gates),
        origin=eval.origin,
    )
    return decode(EvalInfo, info, "eval")


def _build_axis_info(name: str, values: Iterable[object]) -> AxisInfo:
    if isinstance(values, str):
        raise ShapeError(f"the axis {name!r}", "a list", values)
    axis = AxisInfo(name, [to_display_string(value) for value in values])
    if not axis.values:
        raise _ValidationError(f"the axis {name!r} has no values; give it some, or remove it")
    _check_unique(f"on the axis {name!r}, values", axis.values)
    return axis


def _build_sample_info(sample: Sample) -> SampleInfo:
    if not isinstance(sample, Sample):
        raise ShapeError("each sample", "a `mira.Sample`", sample)
    if not all(isinstance(text, str) for text in (*sample.input, *sample.tags, *sample.files.values())):
        raise ShapeError(f"the prompt, tags and files of the sample {sample.id!r}", "text", sample)
    for name in sample.files:
        # `PureWindowsPath` splits at both `/` and `\`, and recognizes drive letters.
        path = PureWindowsPath(name)
        if path.anchor or not path.parts or ".." in path.parts:
            raise _ValidationError(
                f"the sample {sample.id!r} has the file {name!r}, which is not inside the work directory; "
                "use a relative path without `..`"
            )
    return SampleInfo(
        sample.id,
        tags=sample.tags,
        metadata=to_json_data(sample.metadata),
        fingerprint=compute_sample_fingerprint(sample),
        subject_fingerprint=compute_subject_fingerprint(sample),
    )


def _check_sample_fields(eval: Eval, samples: list[Sample]) -> None:
    names = sorted({name for sample in samples for name in sample.metadata}, key=str)
    scorer = next((scorer for scorer in eval.scorers if scorer.needs_expected), None)
    if scorer and samples and all(sample.expected is ABSENT for sample in samples):
        fields = format_list(map(format_value, ["input", *names]))
        raise _ValidationError(
            f"the scorer {scorer.name} cannot work: no sample has an `expected` field (the fields are {fields}); "
            "rename the answer column to `expected`"
        )


def _check_unique(kind: str, names: Iterable[str]) -> None:
    seen: dict[str, int] = {}
    for second, name in enumerate(names, 1):
        if (first := seen.setdefault(name, second)) != second:
            raise _ValidationError(
                f"{kind} {first} and {second} are both named {mask_and_truncate(name, 80)!r}; rename one of them"
            )
