"""Works out how many traces each judge must have seen, from the requests that a test made and nothing else."""

import json
import re

# After any of these, a judge may rightly have seen more or fewer traces than were sent while it was continuous.
CHANGES_THE_COUNT = re.compile(
    r"(DELETE /v1/traces|POST /(app|api)/|POST /v1/(logs|replay|behaviors)|POST .*/backfill$)"
)


class Ledger:
    def __init__(self):
        self._sent = {}
        """The ids of the traces sent since each judge was created as a continuous one."""
        self._undelivered = False

    def note_request(self, request, response):
        route = f"{request.method} {request.url.path}"
        if CHANGES_THE_COUNT.match(route):
            self._sent.clear()
        elif route == "POST /v1/traces":
            self._note_traces(request, response)
        elif route == "POST /v1/judges" and response["statusCode"] == 201:
            judge = json.loads(response["body"])
            settings = judge["evaluation_settings"]
            if settings["mode"] == "continuous" and settings["scope"] == "trace":
                self._sent.setdefault(judge["id"], set())
        elif route.startswith(("PATCH /v1/judges/", "PUT /v1/judges/")) and b'"mode"' in request.content:
            self._sent.pop(request.url.path.rpartition("/")[2], None)

    def _note_traces(self, request, response):
        self._undelivered = True
        # Other dialects, unfinished traces and failed requests are each judged at a time of their own, or never.
        if not re.match(rb'{"traces": ?\[', request.content) or b'"complete"' in request.content:
            self._sent.clear()
        elif response["statusCode"] == 202:
            for ids in self._sent.values():
                ids.update(json.loads(response["body"])["ids"])
        elif response["statusCode"] >= 500:
            self._sent.clear()

    def note_delivery(self, event, failed):
        if failed or any("judgestack" not in record["body"] for record in event["Records"]):
            self._sent.clear()
        self._undelivered = bool(event["Records"])

    def expected_seen(self, judge_id):
        """None where the requests alone do not say."""
        return None if self._undelivered or judge_id not in self._sent else len(self._sent[judge_id])
