"""A study: a program that defines evals and runs them at a host's request."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ._catalog import Catalog
from ._channel import Channel, reserve_standard_streams
from ._eval import Eval, Subject
from ._judge import SimulatedUser
from ._sample import Sample, Target
from ._scorer import Scorer
from ._sidecar.definition import get_recordings_directory, needs_sidecar
from ._study_server import StudyServer, list_capabilities
from ._subjects import BuiltInSubject
from .wire import VERSION, InitializeResult, Origin

S = TypeVar("S", bound=Subject | BuiltInSubject)


class Study:
    """A collection of evals, served to `cargo mira --study`."""

    def __init__(self, name: str, *, version: str | None = None, page_size: int = 1000) -> None:
        self._name = name
        self._file = sys._getframe(1).f_code.co_filename
        self._version = version
        self._page_size = max(page_size, 1)
        self._evals: list[Eval] = []

    def eval(
        self,
        name: str | None = None,
        *,
        samples: Iterable[Sample] | Callable[[], Iterable[Sample]],
        subject: Subject | BuiltInSubject | None = None,
        scorers: Sequence[Scorer] = (),
        targets: Sequence[Target | str] = (),
        axes: Mapping[str, Iterable[object]] | None = None,
        description: str = "",
        max_turns: int = 12,
        trials: int = 1,
        seed: int | None = None,
        timeout_ms: int | None = None,
        min_pass_rate: float | None = None,
        min_passing_trials: int | None = None,
        allow_errors: bool = False,
        metadata: Mapping[str, Any] | None = None,
        gates: Sequence[str] = (),
        simulated_user: SimulatedUser | None = None,
        services: Mapping[str, str | Sequence[str]] | None = None,
        mask_requests: Sequence[str] = (),
        max_trial_cost: float | None = None,
        max_trial_tokens: int | None = None,
        max_trial_calls: int | None = None,
    ) -> Callable[[S], S]:
        """Returns a decorator that registers a synchronous or async function `(sample, cx)` as an eval's subject.

        With `subject`, the eval is registered at once. `name` defaults to the function's name. The function is
        called concurrently. Validation errors are reported when a host lists the eval,
        and the other evals still run.
        """
        caller = sys._getframe(1)
        file, line = caller.f_code.co_filename, caller.f_lineno
        sidecar_options = {
            "simulated_user": simulated_user,
            "services": services,
            "mask_requests": mask_requests or None,
            "max_trial_cost": max_trial_cost,
            "max_trial_tokens": max_trial_tokens,
            "max_trial_calls": max_trial_calls,
        }

        def register_eval(subject: S) -> S:
            function = getattr(subject, "__name__", type(subject).__name__)
            eval = Eval(
                name=name or function,
                description=description,
                origin=Origin(function=function, file=file, line=line),
                subject=subject,
                samples=samples,
                scorers=scorers,
                targets=targets,
                axes=axes or {},
                max_turns=max_turns,
                trials=trials,
                seed=seed,
                timeout_ms=timeout_ms,
                min_pass_rate=min_pass_rate,
                min_passing_trials=min_passing_trials,
                allow_errors=allow_errors,
                metadata=metadata or {},
                gates=gates,
                sidecar_options={name: value for name, value in sidecar_options.items() if value is not None},
            )
            self._evals.append(eval)
            return subject

        if subject is not None:
            register_eval(subject)
        return register_eval

    def serve(self) -> None:
        """Handles the host's requests until stdin closes. Redirects the program's stdout to stderr."""
        host_streams = reserve_standard_streams()
        if "MIRA_PROGRAM" in os.environ:
            # Makes the host wait for slow datasets, which determine whether the study needs the sidecar.
            Channel(*host_streams).send({"method": "loading"})
        catalog = Catalog(self._evals, self._page_size)
        recordings_directory = get_recordings_directory(self._name, self._file)
        if needs_sidecar(catalog, recordings_directory):
            # Imported lazily, so that a study without a sidecar starts faster.
            from ._sidecar.server import SidecarServer

            server = SidecarServer(*host_streams, catalog)
            sys.exit(server.serve_study(self._name, self._version, recordings_directory))
        initialize_result = InitializeResult(
            protocol_version=VERSION,
            study=self._name,
            study_version=self._version,
            evals=len({eval.name for eval in self._evals}),
            capabilities=list_capabilities(self._evals),
        )
        StudyServer(Channel(*host_streams), initialize_result, catalog).serve()
