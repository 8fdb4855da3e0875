"""Describes a study's evals to the sidecar, and decides whether the study needs one."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._catalog import Catalog, CatalogEntry
from .._codec import encode
from .._json import ABSENT, to_json_data
from .._judge import LlmJudge
from .._sample import Sample, Target, target
from .._scorer import Scorer
from .._subjects import BuiltInSubject, Tool

_PROJECT_FILES = ("mira.toml", "pyproject.toml", ".git")


def get_recordings_directory(study_name: str, study_file: str) -> Path:
    """Returns `tests/recordings/<study>` in the project that contains `study_file`."""
    directories = Path(study_file).resolve().parents
    root = next(
        (each for each in directories if any((each / name).exists() for name in _PROJECT_FILES)), directories[0]
    )
    return root / "tests" / "recordings" / re.sub(r"[^\w]", "_", study_name)


def needs_sidecar(catalog: Catalog, recordings_directory: Path) -> bool:
    """Returns whether the study is recorded, uses a feature of the sidecar, or may call a model that it can meter."""
    if "MIRA_RECORDING" in os.environ or recordings_directory.exists():
        return True
    entries = [entry for entry in catalog.list_entries() if not entry.info.error]
    may_call_model = any(info.provider != "sim" for entry in entries for info in entry.info.targets)
    return (may_call_model and "MIRA_PROGRAM" in os.environ) or any(map(_uses_sidecar_feature, entries))


def _uses_sidecar_feature(entry: CatalogEntry) -> bool:
    eval = entry.eval
    return (
        isinstance(eval.subject, BuiltInSubject)
        or bool(eval.sidecar_options)
        or any(scorer.spec for scorer in eval.scorers)
        or any(isinstance(each, Target) and each.base_url for each in eval.targets)
        or any(sample.workspace or _has_assertions(sample) for sample in entry.samples.values())
    )


def _has_assertions(sample: Sample) -> bool:
    return any(str(name).strip().lower() == "assert" for name in sample.metadata)


class DefinitionEncoder:
    """Converts evals to JSON. Each Python function in them is replaced by its index in `functions`."""

    def __init__(self) -> None:
        self.functions: list[Any] = []

    def encode_eval(self, entry: CatalogEntry) -> dict[str, Any]:
        info = encode(dataclasses.replace(entry.info, samples=entry.sample_infos))
        if entry.info.error:
            return {"info": info}
        eval, subject = entry.eval, entry.eval.subject
        content = {
            "samples": [_encode_sample(sample) for sample in entry.samples.values()],
            "targets": [encode_target(each) for each in eval.targets or ["sim"]],
            "scorers": eval.scorers,
            "subject": {subject.kind: subject} if isinstance(subject, BuiltInSubject) else "callback",
            **eval.sidecar_options,
        }
        return {"info": info, "content": self._encode_value(content)}

    def _encode_value(self, value: Any) -> Any:
        if isinstance(value, Scorer):
            name, arguments = value.spec or ("sdk_callback", (self._register_function(value), value.name))
            return {"name": name, "arguments": self._encode_value(arguments)}
        if isinstance(value, Tool):
            return self._encode_value({**vars(value), "run": self._register_function(value.run)})
        if isinstance(value, Target):
            # A judge's target has no availability or metadata.
            return {name: item for name, item in encode_target(value).items() if name not in ("available", "metadata")}
        if isinstance(value, LlmJudge) and isinstance(value.target, str):
            return self._encode_value(dataclasses.replace(value, target=target(value.target)))
        if dataclasses.is_dataclass(value):
            return self._encode_value({name: item for name, item in vars(value).items() if item is not None})
        if isinstance(value, Mapping):
            return {str(name): self._encode_value(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._encode_value(item) for item in value]
        return to_json_data(value)

    def _register_function(self, function: Any) -> int:
        self.functions.append(function)
        return len(self.functions) - 1


def encode_target(definition: Target | str) -> dict[str, Any]:
    fields = dict(vars(target(definition) if isinstance(definition, str) else definition))
    fields["price"] = fields["price"] and dict(zip(("input", "output"), fields["price"], strict=True))
    return {**fields, "metadata": to_json_data(fields["metadata"])}


def _encode_sample(sample: Sample) -> dict[str, Any]:
    fields = {name: value for name, value in vars(sample).items() if value is not ABSENT}
    return {**fields, "attachments": encode(sample.attachments)}
