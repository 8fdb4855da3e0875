"""Benchmark study in Python, for our SDK and the original Mira's: CASES cases.

With SUBJECT=sleeping, each blocks for 100 ms.
"""

import os
import time

import mira

IS_SLEEPING = os.environ["SUBJECT"] == "sleeping"
study = mira.Study("bench")


@study.eval(
    name="bench",
    samples=[mira.Sample(f"s{n}", prompt="What is six times seven?") for n in range(int(os.environ["CASES"]))],
    targets=[mira.target("sim")],
    scorers=[mira.succeeded(), mira.contains("42")],
)
def generate_answer(sample, cx):
    if IS_SLEEPING:
        time.sleep(0.1)
    return mira.transcript("42")


study.serve()
