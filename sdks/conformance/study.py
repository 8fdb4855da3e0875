"""The conformance suite's evals in Python. Arguments select the evals to serve; $CONFORMANCE is their input."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import mira

INPUT = os.environ.get("CONFORMANCE", "")
SINGLE_SAMPLE = [mira.Sample("one", "")]
study = mira.Study("conformance", version="1.2.3")


def add_eval(name, subject=lambda sample, cx: "42", samples=SINGLE_SAMPLE, **options):
    if name in sys.argv:
        study.eval(name, samples=samples, **{"scorers": [mira.contains("42")], **options})(subject)


def greet(sample, cx):
    cx.log("greeting")
    response = f"42 {sample.text} {cx.target} {cx.params['tone']} {cx.trial}/{cx.trials} {cx.seed}"
    return mira.transcript(response, usage=mira.Usage(output_tokens=8), files={"out.txt": "kept"})


add_eval(
    "greet",
    greet,
    [mira.Sample("hi", "hello", expected=None, tags=["smoke"], metadata={"level": 1})],
    targets=["sim", mira.target("acme/large", key_var="ACME_API_KEY")],
    axes={"tone": ["plain", "formal"]},
    trials=2,
    seed=7,
    timeout_ms=60_000,
    min_pass_rate=0.5,
    min_passing_trials=1,
)
add_eval("documents", samples=lambda: (mira.Sample(id, "", metadata={"text": "\1" * 2**20}) for id in range(4)))
add_eval("many", samples=lambda: (mira.Sample(number, "") for number in range(int(INPUT))))

ACTIONS = INPUT.split()
barrier = threading.Barrier(len(ACTIONS) or 1)
arrived = []


def run_action(sample, cx):
    match sample.text:
        case "print":
            print("x", end="", flush=True)
            os.write(1, b"y")
            subprocess.run(["sh", "-c", "printf z; cat"], check=True)
            assert sys.stdin.read() == ""
        case "raise":
            raise ValueError("parse error at line 429")
        case "exit":
            os._exit(0)
        case "hang":
            time.sleep(600)
        case "block":
            time.sleep(1)
        case "wait":
            time.sleep(0.2)
        case "meet":
            barrier.wait()
        case "outage":
            return mira.infra_error("HTTP 503")
        case "secret":
            return f"42 {os.environ['MY_TOKEN']}"
        case "nan":
            nan = float("nan")
            return mira.transcript(
                "42", usage=mira.Usage(cost_usd=nan), metrics={"a": nan, "b": 1}, metadata={"c": nan}
            )
        case "surrogate":
            return "42 \ud83d"
        case "malformed":
            return mira.Transcript(final_response="42", usage={"tokens": 3})
        case "nothing":
            return None
    return "42"


async def run_action_async(sample, cx):
    if sample.text == "wait":
        await asyncio.sleep(0.2)
    elif sample.text == "meet":
        arrived.append(sample)
        while len(arrived) < len(ACTIONS):
            await asyncio.sleep(0.01)
    else:
        await asyncio.sleep(0.05)
        return run_action(sample, cx)
    return "42"


action_subject = run_action_async if "--async" in sys.argv else run_action
action_samples = [mira.Sample(f"{number}-{name}", name) for number, name in enumerate(ACTIONS)]
add_eval("acts", action_subject, action_samples, scorers=[mira.not_contains("sorry")])
add_eval("tolerant", action_subject, action_samples, scorers=[mira.not_contains("sorry")], allow_errors=True)


async def judge_forever(sample, transcript):
    await asyncio.sleep(600)


add_eval("stuck_judge", scorers=[mira.scorer("judge", judge_forever)])


async def raise_error(sample, transcript):
    raise ValueError("no luck")


CUSTOM_SCORERS = {
    "nan": lambda sample, transcript: mira.score(float("nan")),
    "raises": raise_error,
    "half": lambda sample, transcript: mira.score(0.5, threshold=0.4),
    "na": lambda sample, transcript: mira.not_applicable("not here"),
    "outage": lambda sample, transcript: mira.outage("HTTP 500"),
}


def build_scorer(spec):
    kind = spec.pop("kind")
    if kind in CUSTOM_SCORERS:
        return mira.scorer(kind, CUSTOM_SCORERS[kind])
    if isinstance(spec.get("of"), dict):
        return getattr(mira, "not_" if kind == "not" else kind)(build_scorer(spec["of"]))
    if "of" in spec:
        return getattr(mira, kind)(spec["name"], map(build_scorer, spec["of"]))
    return getattr(mira, kind)(*spec["arguments"])


if "scored" in sys.argv:
    plan = json.loads(Path(INPUT).read_text("utf-8"))
    samples = [mira.Sample(number, "", **fields) for number, fields in enumerate(plan["samples"])]
    add_eval("scored", samples=samples, scorers=[build_scorer(spec) for spec in plan["scorers"]])

add_eval("projected", lambda sample, cx: mira.transcript(trajectory=mira.parse_trajectory(Path(INPUT).read_bytes())))
add_eval(
    "loaded", samples={".csv": mira.csv, ".json": mira.json_array}.get(os.path.splitext(INPUT)[1], mira.jsonl)(INPUT)
)
add_eval("no_scorers", scorers=[])
add_eval("same_ids", samples=SINGLE_SAMPLE * 2)
add_eval("file_outside", samples=[mira.Sample("one", "", files={INPUT: ""})])
add_eval("twice")
add_eval("twice")

if "noisy" in sys.argv:
    print("loading", end="")
    add_eval("noisy")

study.serve()
