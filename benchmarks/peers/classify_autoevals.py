"""Asks autoevals a yes-or-no question about each item, and prints its answers. Null stands for none."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from autoevals import LLMClassifier
from openai import OpenAI
from openai.types.chat import ChatCompletionMessageFunctionToolCall

work = json.loads(Path(sys.argv[1]).read_text())
client = OpenAI()
create = client.chat.completions.create


def create_with_schema(*, tools, tool_choice, **request):
    """autoevals needs a forced tool call, which llama.cpp cannot get from this model. Its schema can be forced."""
    tool = tools[0]["function"]
    wanted = {"type": "json_schema", "json_schema": {"name": tool["name"], "schema": tool["parameters"]}}
    reply = create(**request | {"response_format": wanted, "max_tokens": 1024})
    message = reply.choices[0].message
    function = {"name": tool["name"], "arguments": message.content}
    message.tool_calls = [ChatCompletionMessageFunctionToolCall(id="1", type="function", function=function)]
    return reply


client.chat.completions.create = create_with_schema
judge = LLMClassifier("judge", work["prompt"], {"yes": 1, "no": 0}, model="embedded", temperature=0, client=client)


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
