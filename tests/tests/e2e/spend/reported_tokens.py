"""A study whose subject reports 40 million tokens and no cost."""

import mira

study = mira.Study("reported")


@study.eval(
    samples=[mira.Sample(f"s{index}", prompt="6 * 7") for index in range(20)],
    targets=["model"],
    scorers=[mira.cost_within(1000)],
)
def reported(sample: mira.Sample, cx: mira.RunCx) -> mira.Transcript:
    return mira.transcript("42", usage=mira.Usage(input_tokens=40_000_000))


study.serve()
