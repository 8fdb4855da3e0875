"""The built-in subjects. They mirror Rust's, which the sidecar runs."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

Path = str | os.PathLike[str]


class BuiltInSubject:
    """A subject that the sidecar implements. Pass one to `Study.eval` as `subject`."""

    kind: ClassVar[str]


@dataclass(frozen=True)
class Tool:
    """A tool of `Chat`. `parameters` is a JSON Schema, and `run` is a plain or async function of the arguments."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    run: Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class Chat(BuiltInSubject):
    """Sends each sample to the target's model, and runs the tools that it calls."""

    kind = "chat"
    system: str | None = None
    template: str | None = None
    tools: Sequence[Tool] = ()
    max_tokens: int | None = None
    temperature: float | None = None
    streamed: bool = False
    responses_api: bool = False
    options: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Sandbox:
    """A container of `image`, or the local sandbox if there is none. The other fields grant access and set limits."""

    image: str | None = None
    _: KW_ONLY
    allow_read: Sequence[Path] = ()
    allow_write: Sequence[Path] = ()
    allow_ports: Sequence[int] = ()
    allow_network: bool = False
    max_memory_mb: int | None = None
    max_processes: int | None = None
    max_cpus: float | None = None


@dataclass(frozen=True, kw_only=True)
class _ProgramSubject(BuiltInSubject):
    args: Sequence[str] = ()
    env: Mapping[str, str] | None = None
    pass_env: Sequence[str] = ()
    sandbox: Sandbox | None = None
    capture_files: bool = False


@dataclass(frozen=True)
class CliSubject(_ProgramSubject):
    """Runs `program` once per trial, in a fresh work directory."""

    kind = "program"
    program: Path
    _: KW_ONLY
    resume_with: Sequence[str] | None = None
    stdin_prompt: bool = False
    transcript: (
        Literal["stdout", "events_stdout", "claude_code", "codex"] | Mapping[Literal["atif_file", "events_file"], str]
    ) = "stdout"


@dataclass(frozen=True, kw_only=True)
class _CodingAgent(_ProgramSubject):
    program: Path | None = None
    without_sandbox: bool = False


class ClaudeCode(_CodingAgent):
    """Runs Claude Code on the target's model, in a sandbox."""

    kind = "claude_code"


class Codex(_CodingAgent):
    """Runs Codex on the target's model, in a sandbox."""

    kind = "codex"
