"""Judges a file of traces with pydantic-evals at its default settings, and prints the seconds taken."""

import json
import sys
import time
from pathlib import Path

from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import LLMJudge

traces = json.loads(Path(sys.argv[1]).read_text())
answers = {trace["input"]: trace["output"] for trace in traces}
judge = LLMJudge("Was it good?", model=OpenAIChatModel("gpt-4o-mini"), include_input=True)
dataset = Dataset(
    name="bench", cases=[Case(name=trace["id"], inputs=trace["input"]) for trace in traces], evaluators=[judge]
)


async def answer(question):
    return answers[question]


began = time.perf_counter()
report = dataset.evaluate_sync(answer, progress=False)
print(time.perf_counter() - began)
assert [case.assertions["LLMJudge"].value for case in report.cases] == [
    "BAD" not in trace["output"] for trace in traces
]
