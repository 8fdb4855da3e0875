"""Samples and targets, the two dimensions of an eval's matrix."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ._json import ABSENT, compute_fingerprint
from .wire import Part, Price, TargetInfo

MUST_PASS = "must-pass"
"""The tag of samples that have to pass under any gate."""


@dataclass(init=False)
class Sample:
    """A subject's input and its expected output. `prompt` is one user turn or a sequence of turns."""

    id: str
    input: list[str]
    expected: Any
    tags: list[str]
    files: dict[str, str]
    attachments: list[Part]
    metadata: dict[str, Any]
    workspace: dict[str, list[str]] = field(repr=False)
    """The fixtures and commands of a coding task; `ABSENT` if there are none."""

    def __init__(
        self,
        id: str | int,
        prompt: str | Sequence[str],
        *,
        expected: Any = ABSENT,
        tags: str | Sequence[str] = (),
        files: Mapping[str, str] | None = None,
        attachments: Sequence[Part] = (),
        metadata: Mapping[str, Any] | None = None,
        directories: Sequence[str | os.PathLike[str]] = (),
        hidden_files: Sequence[str | os.PathLike[str]] = (),
        setup: Sequence[str] = (),
        checks: Sequence[str] = (),
        teardown: Sequence[str] = (),
    ) -> None:
        self.id = str(id)
        self.input = [prompt] if isinstance(prompt, str) else list(prompt)
        self.expected = expected
        self.tags = [tags] if isinstance(tags, str) else list(tags)
        self.files = dict(files or {})
        self.attachments = list(attachments)
        self.metadata = dict(metadata or {})
        self.workspace = ABSENT
        if directories or hidden_files or setup or checks or teardown:
            paths = {"directories": directories, "hidden_files": hidden_files}
            self.workspace = {name: [os.fspath(path) for path in each] for name, each in paths.items()}
            self.workspace.update(setup=list(setup), checks=list(checks), teardown=list(teardown))

    @property
    def text(self) -> str:
        """The turns, joined by newlines."""
        return "\n".join(self.input)


def copy_sample(sample: Sample) -> Sample:
    """Returns a deep copy. Most fields are strings or empty, for which `copy.deepcopy` is needlessly slow."""
    duplicate = object.__new__(type(sample))
    duplicate.__dict__ = fields = vars(sample).copy()
    for name, value in fields.items():
        if type(value) is list or type(value) is dict:
            fields[name] = value.copy() if not value or name in ("input", "tags") else copy.deepcopy(value)
        elif value is not ABSENT and type(value) is not str:
            fields[name] = copy.deepcopy(value)
    return duplicate


def compute_sample_fingerprint(sample: Sample, **replaced_fields: Any) -> str:
    fields = {**vars(sample), **replaced_fields}
    return compute_fingerprint({name: value for name, value in fields.items() if value is not ABSENT})


def compute_subject_fingerprint(sample: Sample) -> str:
    """Returns the fingerprint of `sample` without the fields that only scoring uses; empty if it has none of them."""
    has_scoring_fields = sample.expected is not ABSENT or sample.tags
    return compute_sample_fingerprint(sample, expected=ABSENT, tags=[]) if has_scoring_fields else ""


@dataclass(frozen=True)
class Target:
    """A model or an agent. Create one with `target`."""

    label: str
    _: KW_ONLY
    provider: str = ""
    model: str = ""
    available: bool = True
    key_var: str | None = None
    base_url: str | None = None
    price: tuple[float, float] | None = None
    """US dollars per million input and output tokens."""
    free: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)


def target(
    label: str,
    *,
    provider: str | None = None,
    model: str | None = None,
    available: bool = True,
    key_var: str | None = None,
    base_url: str | None = None,
    price: tuple[float, float] | None = None,
    free: bool = False,
    metadata: Mapping[str, Any] | None = None,
) -> Target:
    """Creates a target, which is skipped while the environment variable `key_var` is unset.

    `provider` and `model` default to the parts of a `label` such as `openai/gpt-6.1-sol`.
    """
    head, _, tail = label.partition("/")
    return Target(
        label,
        provider=head if provider is None else provider,
        model=(tail or label) if model is None else model,
        available=bool(available),
        key_var=key_var,
        base_url=base_url,
        price=price,
        free=free,
        metadata=metadata or {},
    )


def build_target_info(target: Target) -> TargetInfo:
    skip_reason = None if target.available else "the target is marked unavailable"
    if target.key_var and not os.environ.get(target.key_var, "").strip():
        skip_reason = f"set {target.key_var} to run it"
    return TargetInfo(
        target.label,
        available=skip_reason is None,
        provider=target.provider,
        model=target.model,
        metadata=dict(target.metadata),
        skip_reason=skip_reason,
        free=target.free,
        price=Price(*target.price) if target.price else None,
    )
