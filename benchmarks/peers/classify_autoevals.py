"""Asks autoevals a yes-or-no question about each item, and prints its answers. Null stands for none."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from autoevals import LLMClassifier, init
from openai import OpenAI

work = json.loads(Path(sys.argv[1]).read_text())
init(OpenAI())
judge = LLMClassifier("judge", work["prompt"], {"yes": 1, "no": 0}, model="embedded", temperature=0)


def answer(item):
    try:
        found = bool(judge.eval(output=None, user_message=item["input"], agent_response=item["output"]).score)
    except (ValueError, KeyError) as error:
        found = None
        print(repr(error), file=sys.stderr)
    print(item["id"], item["human_label"], found, file=sys.stderr, flush=True)
    return found


with ThreadPoolExecutor(work["at_once"]) as pool:
    print(json.dumps(list(pool.map(answer, work["items"]))))
