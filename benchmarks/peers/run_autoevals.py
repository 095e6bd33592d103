"""Judges a file of traces with autoevals, 500 at a time, and prints the seconds taken."""

import asyncio
import json
import sys
import time
from pathlib import Path

from autoevals import LLMClassifier, init
from openai import AsyncOpenAI


async def main(traces):
    init(AsyncOpenAI())
    prompt = "The user said: {{input}}\nThe agent replied: {{output}}\nWas it good?"
    judge, places = LLMClassifier("good", prompt, {"Y": 1, "N": 0}, model="gpt-4o-mini"), asyncio.Semaphore(500)

    async def one(trace):
        async with places:
            assert (await judge.eval_async(input=trace["input"], output=trace["output"])).score == (
                "BAD" not in trace["output"]
            )

    began = time.perf_counter()
    await asyncio.gather(*map(one, traces))
    print(time.perf_counter() - began)


asyncio.run(main(json.loads(Path(sys.argv[1]).read_text())))
