"""A scripted model on loopback that speaks OpenAI's, Anthropic's and Bedrock's wire formats."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import billing

STOPS = {
    "openai": {"done": "stop", "length": "length", "refusal": "content_filter"},
    "anthropic": {"done": "end_turn", "length": "max_tokens", "refusal": "refusal"},
    "bedrock": {"done": "end_turn", "length": "max_tokens", "refusal": "content_filtered"},
}
_TIERS = ("service_tier", "serviceTier")
DRAFTED = {"type": "binary", "categories": [], "yes_means": "is so", "no_means": "is not", "a_yes_is": "a problem"}
"""The rest of a drafted judge, after its name and question."""


@dataclass
class Said:
    text: str = ""
    stop: str = "done"
    as_tool: bool = False
    logprobs: dict | None = None


@dataclass
class Refused:
    status: int
    message: str = "no"
    headers: dict = field(default_factory=dict)
    body: object = None


@dataclass
class Call:
    api: str
    path: str
    headers: dict
    body: dict

    @property
    def turns(self):
        contents = [message["content"] for message in self.body["messages"] if message["role"] != "system"]
        return [each if isinstance(each, str) else "".join(part.get("text", "") for part in each) for each in contents]

    @property
    def prompt(self):
        return self.turns[0]

    @property
    def system(self):
        return self.body["messages"][0]["content"] if self.api == "openai" else self.body["system"][0]["text"]

    @property
    def mode(self):
        if "tools" in self.body or "toolConfig" in self.body:
            return "tool"
        return "schema" if "json_schema" in json.dumps(self.body) else "prompt"

    @property
    def allowance(self):
        body = self.body
        return body.get("max_tokens") or body.get("max_completion_tokens") or body["inferenceConfig"]["maxTokens"]


def by_keyword(call):
    """Text that says BAD is answered no, is negative and scores lowest."""
    bad = "BAD" in call.prompt
    wanted = call.prompt.rpartition('"answer": ')[2]
    if "category" in wanted:
        answer = "negative" if bad else "positive"
    elif bounds := re.search(r"a number from (\S+) to (\S+)>", wanted):
        answer = float(bounds[1 if bad else 2])
    else:
        answer = "no" if bad else "yes"
    return {"reason": "by keyword", "answer": answer}


def by_probability(text, instructions, options):
    """The last option for text that says BAD, and otherwise the first."""
    shares = [0.9, *[0.1 / (options - 1)] * (options - 1)]
    return shares[::-1] if "BAD" in text else shares


def _decided(body, decide):
    is_openai, text, answers = "input" in body, body.get("input") or body["state"], {}
    for name, asked in (
        {each["name"]: each for each in body["questions"]}.items() if is_openai else body["questions"].items()
    ):
        kind, listed = asked["type"], asked.get("choices") or asked.get("levels") or asked.get("criteria") or "yn"
        shares = decide(text, asked["instructions"], len(listed))
        if isinstance(shares, Refused):
            return shares.status, {}, shares.body or {"error": {"message": shares.message}}
        answers[name] = (
            {"type": "refusal"} if shares is None else {"type": kind} | _answer(kind, listed, shares, is_openai)
        )
    details = {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}, "total_tokens": 80}
    usage = {"input_tokens": 80, "output_tokens": 0, "output_tokens_details": {"reasoning_tokens": 0}} | details
    listed = [{"name": name} | each for name, each in answers.items()]
    return 200, {}, {"model": "decider", "answers": listed if is_openai else answers, "usage": usage}


def _answer(kind, listed, shares, is_openai):
    if kind in ("predicate", "noul"):
        return {"probability" if is_openai else "noul": shares[0]}
    names = range(len(listed)) if kind == "score" else [each["value"] if is_openai else each for each in listed]
    pairs = dict(zip(names, shares, strict=True))
    given = [{"value": name, "label": str(name), "probability": share} for name, share in pairs.items()]
    return {"confidence": 0.5, "probabilities": given if is_openai else pairs, "legend": {}} | (
        {"choice": max(pairs, key=pairs.get)} if kind == "choice" else {"score": sum(n * p for n, p in pairs.items())}
    )


def _wire_reply(api, said):
    stop = STOPS[api][said.stop]
    if api == "openai":
        call = {"id": "1", "type": "function", "function": {"name": "record_answer", "arguments": said.text}}
        message = {"content": None, "tool_calls": [call]} if said.as_tool else {"content": said.text}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        usage |= {"prompt_tokens_details": {"cached_tokens": 40}, "completion_tokens_details": {"reasoning_tokens": 5}}
        choice = {"index": 0, "finish_reason": stop, "message": {"role": "assistant", **message}}
        return {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": "snapshot",
            "choices": [choice],
            "usage": usage,
        }
    if api == "anthropic":
        block = (
            {"type": "tool_use", "input": json.loads(said.text)}
            if said.as_tool
            else {"type": "text", "text": said.text}
        )
        usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 20}
        thinking = {"type": "thinking", "thinking": '{"answer": "draft"}'}
        return {"model": "snapshot", "content": [thinking, block], "stop_reason": stop, "usage": usage}
    block = {"toolUse": {"input": json.loads(said.text)}} if said.as_tool else {"text": said.text}
    usage = {"inputTokens": 60, "cacheReadInputTokens": 40, "outputTokens": 20}
    return {"output": {"message": {"content": [{"reasoningContent": {}}, block]}}, "stopReason": stop, "usage": usage}


class Receiver(ThreadingHTTPServer):
    """Calls `respond(path, headers, body)` for each POST."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Tests hang up on purpose."""

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        status, headers, reply = self.server.respond(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class ScriptedModel(Receiver):
    def __init__(self):
        super().__init__()
        self.calls = []
        self.script = by_keyword
        self.decide = by_probability
        """Gives a decision model's probabilities, from the text, a question and its number of options."""
        self.decisions = []
        self.cache = None

    def says(self, *replies):
        """Each reply in turn, and the last for ever."""
        waiting = list(replies)
        self.script = lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]

    @property
    def environment(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "sk-provider-secret",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "sk-provider-secret",
            "TYPESAFE_BASE_URL": self.url,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.url,
        }

    def respond(self, path, headers, body):
        if path.endswith(("/decisions", "/systemone")):
            self.decisions.append(json.loads(body))
            return _decided(self.decisions[-1], self.decide)
        api = {"completions": "openai", "converse": "bedrock"}.get(
            path.partition("?")[0].rpartition("/")[2], "anthropic"
        )
        call = Call(api, path, headers, json.loads(body))
        self.calls.append(call)
        tokens, answered = self.cache.begin(api, call.body) if self.cache else (None, None)
        reply = self.script(call)
        if isinstance(reply, Refused):
            error = {"message": reply.message} if api == "bedrock" else {"error": {"message": reply.message}}
            return reply.status, reply.headers, reply.body or error
        if not isinstance(reply, Said):
            reply = Said(reply if isinstance(reply, str) else json.dumps(reply))
        written = _wire_reply(api, reply) | {name: call.body[name] for name in _TIERS if name in call.body}
        if self.cache:
            answered()
            written["usage"] = billing.usage_for(api, tokens, len(reply.text) // 4)
        if reply.logprobs:
            first = [{"token": token, "logprob": value} for token, value in reply.logprobs.items()]
            written["choices"][0]["logprobs"] = {"content": [{"top_logprobs": first}]}
        return 200, {}, written


class Inbox(Receiver):
    """Receives webhooks."""

    def __init__(self):
        super().__init__()
        self.received = []
        self.statuses = []

    def respond(self, path, headers, body):
        self.received.append((path, headers, body))
        return self.statuses.pop(0) if self.statuses else 200, {"location": f"{self.url}/elsewhere"}, "ok"

    def bodies(self, path="/hook"):
        return [json.loads(body) for at, _, body in self.received if at == path]
