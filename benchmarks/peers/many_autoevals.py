"""Judges each text with each prompt, 500 calls at a time, and prints the seconds taken."""

import asyncio
import json
import sys
import time
from pathlib import Path

from autoevals import LLMClassifier, init
from openai import AsyncOpenAI


async def main(prompts, rows):
    init(AsyncOpenAI())
    judges = [LLMClassifier("good", each, {"Y": 1, "N": 0}, model="gpt-4o-mini") for each in prompts]
    places = asyncio.Semaphore(500)

    async def one(judge, row):
        async with places:
            assert (await judge.eval_async(**{"output": ""} | row)).score in (0, 1)

    began = time.perf_counter()
    await asyncio.gather(*(one(judge, row) for row in rows for judge in judges))
    print(time.perf_counter() - began)


asyncio.run(main(**json.loads(Path(sys.argv[1]).read_text())))
