"""A scripted OpenAI-compatible model that costs little CPU: text that says BAD fails. Takes its delay in seconds."""

import asyncio
import json
import re
import sys

import uvloop

REASON = (
    "The agent confirms the refund, names the amount and says when it will arrive, so the user knows what comes next."
)


def reply_to(request):
    passed = b"BAD" not in request
    said = {"reason": REASON, "answer": "yes" if passed else "no"}
    if b"category" in request[-1000:] or b"six themes" in request[:1000]:
        said |= {"answer": "Refunds", "themes": [{"name": "Refunds", "description": "About refunds."}]}
    message = {"role": "assistant", "content": json.dumps(said)}
    for tool, arguments in (
        ("select_choice", {"reasons": REASON, "choice": "Y" if passed else "N"}),
        ("final_result", {"reason": REASON, "pass": passed, "score": float(passed)}),
    ):
        if tool.encode() in request:
            call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    usage = {"prompt_tokens": len(request) // 4, "completion_tokens": 40, "total_tokens": len(request) // 4 + 40}
    body = json.dumps(
        {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    )
    return f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.buffer = transport, b""

    def data_received(self, data):
        self.buffer += data
        head, separator, body = self.buffer.partition(b"\r\n\r\n")
        if separator and len(body) >= int(re.search(rb"(?i)content-length: *(\d+)", head)[1]):
            self.buffer = b""
            asyncio.get_running_loop().call_later(float(sys.argv[1]), self.transport.write, reply_to(body))


async def main():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
