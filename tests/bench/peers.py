"""Runs the benchmark cases on a Python eval framework: `peers.py inspect` or `peers.py pydantic-evals`.

CASES is the case count, JOBS is the concurrency limit, and SUBJECT=sleeping adds 200 ms of latency to each case.
"""

import asyncio
import os
import sys

CASES = int(os.environ["CASES"])
JOBS = int(os.environ.get("JOBS", "8"))
PROMPT = "What is six times seven?"


async def generate_answer(_prompt):
    if os.environ.get("SUBJECT") == "sleeping":
        await asyncio.sleep(0.2)
    return "42"


def run_inspect():
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import includes, match
    from inspect_ai.solver import solver

    @solver
    def create_solver():
        async def solve(state, generate):
            state.output = ModelOutput.from_content("mockllm/model", await generate_answer(state.input))
            return state

        return solve

    samples = [Sample(id=f"s{n}", input=PROMPT, target="42") for n in range(CASES)]
    task = Task(dataset=samples, solver=create_solver(), scorer=[includes(), match()])
    [log] = eval(task, model="mockllm/model", max_samples=JOBS, display="none", log_dir="logs")
    return round(log.results.completed_samples * log.results.scores[0].metrics["accuracy"].value)


def run_pydantic_evals():
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Contains, EqualsExpected

    cases = [Case(name=f"s{n}", inputs=PROMPT, expected_output="42") for n in range(CASES)]
    dataset = Dataset(name="bench", cases=cases, evaluators=[Contains("42"), EqualsExpected()])
    report = dataset.evaluate_sync(generate_answer, max_concurrency=JOBS, progress=False)
    return sum(all(check.value for check in case.assertions.values()) for case in report.cases)


print({"inspect": run_inspect, "pydantic-evals": run_pydantic_evals}[sys.argv[1]](), "passed")
