"""Ten-call conversations of the official `openai` client: a Mira study, and the same as pytest tests on `vcrpy`.

CASES is the conversation count, and PROVIDER is the provider's URL.
"""

import os

import openai

CASES = int(os.environ["CASES"])
PROVIDER = os.environ["PROVIDER"]
client = openai.OpenAI(base_url=PROVIDER, api_key="made-up", max_retries=0)


def run_conversation(question):
    messages = [{"role": "system", "content": "You are good at sums. " * 50}]
    for _ in range(10):
        messages.append({"role": "user", "content": question})
        answer = client.chat.completions.create(model="model", messages=messages).choices[0].message.content
        messages.append({"role": "assistant", "content": answer})
    return answer


if __name__ == "__main__":
    import mira

    study = mira.Study("bench")
    study.eval(
        "bench",
        samples=[mira.Sample(f"s{n}", prompt=f"Question {n}") for n in range(CASES)],
        targets=[mira.target("openai/model", base_url=PROVIDER, price=(1.0, 1.0))],
        scorers=[mira.contains("42")],
    )(lambda sample, cx: run_conversation(sample.text))
    study.serve()
else:
    import pytest
    import vcr

    @pytest.mark.parametrize("number", range(CASES))
    def test_conversation(number):
        with vcr.use_cassette(f"cassettes/{number}.yaml"):
            assert "42" in run_conversation(f"Question {number}")
