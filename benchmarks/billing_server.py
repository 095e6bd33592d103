"""A scripted provider that bills by the vendors' cache rules. It takes its delay. GET gives and resets the bill."""

import asyncio
import json
import sys

import uvloop
from aiohttp import web

from benchmarks.model_server import REASON
from tests.support import billing
from tests.support.model import Said, _wire_reply


class Provider:
    def __init__(self):
        self.cache, self.calls = billing.Cache(), 0

    async def bill(self, _):
        found = {"units": self.cache.units, "calls": self.calls, "unread": len(self.cache.unread)}
        self.cache, self.calls = billing.Cache(), 0
        return web.json_response(found)

    async def answer(self, request):
        """The first part of the path names the rules, and the last the wire format."""
        body, rules = await request.json(), request.match_info["rules"]
        api = {"completions": "openai", "converse": "bedrock"}.get(request.path.rpartition("/")[2], "anthropic")
        tokens, answered = self.cache.begin(rules, body)
        await asyncio.sleep(float(sys.argv[1]))
        answered()
        if "tools" in body:
            said = Said(json.dumps({"reasons": REASON, "choice": "Y"}), as_tool=True)
        else:
            question = billing.blocks_of(body)[-1][0].rpartition('"question": ')[2].partition(', "answer"')[0]
            said = Said(json.dumps({"reason": REASON, "question": question, "answer": "yes"}))
        self.calls += 1
        self.cache.units += billing.OUTPUT * (len(said.text) // 4)
        reply = _wire_reply(api, said) | {"usage": billing.usage_for(api, tokens, len(said.text) // 4)}
        return web.json_response(text=json.dumps(reply).replace("record_answer", "select_choice"))


async def main():
    provider, application = Provider(), web.Application(client_max_size=2**25)
    application.add_routes([web.get("/", provider.bill), web.post("/{rules}/{rest:.*}", provider.answer)])
    await (runner := web.AppRunner(application)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main())
