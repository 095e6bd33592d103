"""One request put to one model, through retries, fallbacks and one chance to correct a bad reply."""

import asyncio
import json
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from judgestack_core.domain.evaluation.verdict import Failure, Receipt, Usage
from judgestack_core.domain.judges.verdict_types import BadAnswer
from judgestack_core.providers.breaker import SECONDS_BETWEEN_TRIALS, Breaker
from judgestack_core.providers.config import Profile
from judgestack_core.providers.connection import Address, Connections
from judgestack_core.providers.failures import REJECTED
from judgestack_core.providers.limiter import ConcurrencyLimiter
from judgestack_core.providers.negotiation import concede, setting_rejected
from judgestack_core.providers.prompt_cache import PromptCache
from judgestack_core.providers.request import (
    BYTES_PER_TOKEN_AT_LEAST,
    CANCELLED,
    FLEX_PRICE,
    MAX_PAID_CALLS,
    ModelRequest,
    Outcome,
    Prefix,
)
from judgestack_core.providers.transports import MAX_REPLY_BYTES
from judgestack_core.providers.wire import Breakdown, Chat, Reply, Turn

MAX_RETRIES = 3
MIN_SECONDS_IF_QUEUED = 30
MAX_WARMING_SECONDS = 20
"""How long a request waits for others to fill the cache, since one of them may be slow."""
OPTIONAL_SECONDS = 10
MAX_RAW_REPLY = 2_000
BYTES_PER_TOKEN_AT_MOST = 8

BUSY = Failure(
    code="model_busy",
    message="too many model calls were already running, and this one could not start in time",
    remedy="retry",
    retry_after=1,
)
LOST = Failure(code="connection_lost", message="Judgestack stopped while it waited for the reply", remedy="retry")
CUT_BY_BUDGET = Failure(code="over_budget", message="the budget left too little room for the reply", remedy="retry")


class ModelCall[T]:
    def __init__(
        self,
        request: ModelRequest[T],
        connections: Connections,
        limiters: Sequence[ConcurrencyLimiter],
        breaker: Breaker,
        cache: PromptCache,
        deadline: float,
        mark: str,
    ) -> None:
        self._request, self._connections, self._limiters, self._breaker = request, connections, limiters, breaker
        self._model, self._cache, self._deadline, self._mark = request.model, cache, deadline, mark
        self._patience = MAX_WARMING_SECONDS if request.is_queued else 0.0
        self._price = 1.0
        self._concessions: dict[str, Any] = {}
        self._notes: list[str] = []
        self._answered_as: str | None = None
        self._usages: list[Usage | None] = []
        """One for each call that may have been charged. None where the provider did not say."""
        self._calls = self._retries = 0
        self._seconds = 0.0
        self._is_stopped = False
        self.in_flight = False

    async def run(self) -> Outcome[T]:
        address = self._refuse_early() or await self._locate()
        if isinstance(address, Failure):
            return self.outcome(None, address)
        while True:
            reply = await self._call(address)
            if isinstance(reply, asyncio.Future):
                began = time.monotonic()
                await asyncio.wait([reply], timeout=self._patience)
                self._patience -= time.monotonic() - began
                continue
            if isinstance(reply, Failure):
                if failure := await self._recover(reply):
                    return self.outcome(None, failure)
                continue
            self._remember(reply)
            try:
                return self.outcome(self._read(reply), None)
            except BadAnswer as problem:
                if outcome := self._after_bad_reply(reply, problem):
                    return outcome

    def stop(self) -> None:
        """Makes no further call. One in flight is paid for, so it may finish."""
        self._is_stopped = True

    @property
    def _is_spent(self) -> bool:
        return self._request.paid_calls + len(self._usages) >= MAX_PAID_CALLS

    @property
    def _gives_data(self) -> bool:
        return bool(self._request.questions) or self._request.wants_logprobs

    def _chat(self, marks: Sequence[Prefix]) -> Chat:
        """Built for each call, so that a request which waits its turn holds no second copy of its text."""
        request, response_format = self._request, self._request.response_format
        if request.questions:
            return Chat("", [("user", f"{request.text}\n\n[{self._mark}]")], {}, questions=request.questions)
        marked = {each.parts for each in marks}
        prefix = [(part.text, number in marked) for number, part in enumerate(request.leading, 1)]
        start = ""
        if not (request.prefixes and self._profile.cache_marks):
            start, prefix = "".join(text for text, _ in prefix), []
        turns: list[Turn] = []
        for asked, said in response_format.examples if self._model.profile.worked_examples else ():
            turns += [("user", asked), ("assistant", said)]
        # No gateway stands before the embedded model, and a random mark would sway so small a model's verdicts.
        signature = "" if self._model.is_embedded else f"\n[{self._mark}]"
        turns.append(("user", f"{start}{request.text}\n{signature}\n{response_format.closing}"))
        system, turns = response_format.instructions + signature, [*turns, *request.correction]
        return Chat(system, turns, response_format.schema, prefix, (), request.wants_logprobs, request.is_flex)

    @property
    def _overrides(self) -> dict[str, Any]:
        own = {"temperature": self._request.temperature, "max_output_tokens": self._request.output_tokens}
        return {name: value for name, value in own.items() if value is not None}

    @property
    def _profile(self) -> Profile:
        changes = self._concessions | self._overrides
        return self._model.profile.model_copy(update=changes) if changes else self._model.profile

    def _refuse_early(self) -> Failure | None:
        profile = self._profile
        if self._is_spent:
            return LOST
        if profile.temperature is not None and not profile.takes_temperature:
            return setting_rejected("temperature", profile.temperature, f"{self._model.reference} takes none")
        # A server that reports an overlong prompt gets the benefit of the doubt. One that cuts it silently does not.
        tokens = self._request.size // BYTES_PER_TOKEN_AT_MOST
        if profile.cuts_long_prompts:
            tokens = self._request.size // BYTES_PER_TOKEN_AT_LEAST + profile.max_output_tokens
        if profile.context_tokens and tokens > profile.context_tokens:
            message = (
                f"the prompt ({self._request.size:,} bytes) does not fit {profile.context_tokens:,} tokens of context"
            )
            return Failure(code="input_too_large", message=message)
        return None

    async def _locate(self) -> Address | Failure:
        if not self._model.is_embedded:
            return await self._connections.locate(self._model)
        try:
            async with asyncio.timeout(self._deadline - time.monotonic()):
                return await self._connections.locate(self._model)
        except TimeoutError:
            message = "the embedded model is still being downloaded or loaded; try again shortly"
            return Failure(code="model_loading", message=message, remedy="retry", retry_after=10)

    async def _call(self, address: Address) -> Reply | Failure | asyncio.Future[None]:
        """Gives a future, and gives up its place, if another call is filling the cache for this one."""
        if warming := self._warming():
            return warming
        entered: list[ConcurrencyLimiter] = []
        try:
            failure = CANCELLED if self._is_stopped else await self._wait_for_turn(entered)
            if self._request.is_queued:
                failure = failure or self._breaker.refusal(self._request.lane, self._request.key)
            if failure:
                return failure
            if warming := self._warming():  # Another call may have begun while this one waited its turn.
                return warming
            started = time.monotonic()
            with self._cache.marks_for(self._request) as marks:
                reply = await self._exchange(address, marks, min(self._timeout, self._deadline - started))
                self._cache.note_answered(marks if isinstance(reply, Reply) else [])
            self._seconds += time.monotonic() - started
            self._breaker.note(self._request.lane, self._request.key, None if isinstance(reply, Reply) else reply)
            if isinstance(reply, Reply):
                self._limiters[0].succeeded()
            elif reply.code == "rate_limited":
                self._limiters[0].throttled(started, reply.retry_after)
            return reply
        finally:
            for limiter in entered:
                limiter.leave(self._request.lane)

    def _warming(self) -> asyncio.Future[None] | None:
        return self._cache.being_written(self._request) if self._patience > 0 and not self._is_stopped else None

    @property
    def _timeout(self) -> float:
        own = self._model.profile.timeout_seconds
        return min(own, OPTIONAL_SECONDS) if self._request.is_optional else own

    async def _exchange(self, address: Address, marks: Sequence[Prefix], seconds: float) -> Reply | Failure:
        self._calls += 1
        self.in_flight = True
        try:
            async with asyncio.timeout(seconds):
                result = await self._connections.exchange(self._model, address, self._profile, self._chat(marks))
        except TimeoutError:
            message = f"no reply came in {round(seconds, 1):g} s"
            result = Breakdown(Failure(code="provider_timeout", message=message, remedy="retry"))
        self.in_flight = False
        if not isinstance(result, Failure):
            self._usages.append(result.usage)
        return result.failure if isinstance(result, Breakdown) else result

    async def _wait_for_turn(self, entered: list[ConcurrencyLimiter]) -> Failure | None:
        """A call starts only while there is time for it to finish."""
        remaining = self._deadline - time.monotonic()
        timeout, is_optional = self._timeout, self._request.is_optional
        if remaining <= (min(timeout, MIN_SECONDS_IF_QUEUED) if self._request.is_queued else 0):
            return BUSY
        lane = self._request.lane
        if self._breaker.is_calm and all(limiter.is_open_to(lane) for limiter in self._limiters):
            for limiter in self._limiters:
                await limiter.enter(lane)
                entered.append(limiter)
            return None
        patience = remaining - min(timeout, remaining / 2)
        try:
            async with asyncio.timeout(patience):
                while self._request.is_queued and not is_optional and self._breaker.holds_back(self._request.lane):
                    await asyncio.sleep(SECONDS_BETWEEN_TRIALS)
                for limiter in self._limiters:
                    await limiter.enter(self._request.lane)
                    entered.append(limiter)
                    while (pause := limiter.closed_until - time.monotonic()) > 0:
                        if pause > (1 if is_optional else patience):
                            message = f"the provider asked for a pause of {pause:.0f} s"
                            return Failure(code="rate_limited", message=message, remedy="retry", retry_after=pause)
                        await asyncio.sleep(pause)
        except TimeoutError:
            return BUSY
        return None

    async def _recover(self, failure: Failure) -> Failure | None:
        """Prepares another try, or gives the failure to report."""
        if failure.code == REJECTED and (not self._gives_data or "cach" in failure.message):
            pinned = self._model.pinned | self._overrides.keys()
            step = concede(self._profile, failure, pinned, self._concessions, guess=not self._model.is_known)
            if isinstance(step, Failure):
                return step
            self._concessions[step.field] = step.value
            self._notes.append(step.note)
            return None
        # A call that broke down may still be charged, so repeating it more than once is the caller's decision.
        has_paid_enough = len(self._usages) > (0 if self._request.is_reserved else 1)
        is_costly = failure.code == "provider_timeout" or has_paid_enough or self._is_spent
        is_pointless = failure.code in ("model_busy", "cancelled") or self._breaker.has_stopped(self._request.lane)
        is_tired = self._retries == MAX_RETRIES or self._request.is_optional
        if failure.remedy != "retry" or is_costly or is_pointless or is_tired:
            return failure
        delay = (failure.retry_after or 0) + random.uniform(0.5, 1) * 0.25 * 2**self._retries
        if delay > (self._deadline - time.monotonic()) / 2:
            return failure
        self._retries += 1
        await asyncio.sleep(delay)
        return None

    def _remember(self, reply: Reply) -> None:
        self._answered_as = reply.model[:200] if isinstance(reply.model, str) else None
        self._price = FLEX_PRICE if reply.is_flex else 1
        if self._concessions:
            self._model.profile = self._model.profile.model_copy(update=self._concessions)
            self._model.adjustments = tuple(dict.fromkeys([*self._model.adjustments, *self._notes]))

    def _read(self, reply: Reply) -> T:
        if self._gives_data and reply.stop in ("done", "length"):
            return self._request.read(json.dumps(reply.data))
        match reply.stop:
            case "refusal":
                raise BadAnswer("model_refused", "the model refused to answer")
            case "context":
                raise BadAnswer("input_too_large", "the prompt left no room for a reply in the model's context")
            case "length":
                raise BadAnswer(
                    "output_truncated", f"the reply was cut off at {self._profile.max_output_tokens} tokens"
                )
            case "malformed":
                raise BadAnswer("unreadable_reply", "the provider says that the reply is not in the form asked for")
            case "oversized":
                raise BadAnswer("unreadable_reply", f"the reply is larger than {MAX_REPLY_BYTES:,} bytes")
        return self._request.read(reply.text)

    def _after_bad_reply(self, reply: Reply, problem: BadAnswer) -> Outcome[T] | None:
        """Prepares a second call, or gives the outcome."""
        request = self._request
        is_final = reply.stop in ("refusal", "context", "oversized") or self._gives_data
        if reply.stop == "length" and request.is_cramped and not (is_final or request.correction):
            return self.outcome(None, CUT_BY_BUDGET)
        failure = Failure(code=problem.code, message=str(problem)[:500], raw_reply=reply.text[:MAX_RAW_REPLY])
        if is_final or self._is_spent or not request.may_correct:
            return self.outcome(None, failure)
        second_try = request.corrected(failure)
        if request.is_reserved:
            return replace(self.outcome(None, failure), second_try=second_try)
        self._request = second_try
        return None

    def outcome(self, result: T | None, failure: Failure | None) -> Outcome[T]:
        if failure and failure.remedy != "fail" and self._is_spent:
            message = f"{failure.message}; given up after {MAX_PAID_CALLS} calls that may each have been charged"
            failure = Failure(code=failure.code, message=message)
        usages = [usage for usage in self._usages if usage]
        paid = len(self._usages) + self.in_flight
        unmetered = paid - len(usages)
        cost = self._model.cost
        metered_usd = round(sum(map(cost, usages)) * self._price, 10) if cost else 0
        cached = [each for each in usages if each.cached_tokens or each.cache_write_tokens]
        saved = sum(cost(each.uncached()) - cost(each) for each in cached) * self._price if cost else 0
        is_cost_known = not unmetered and (cost is not None or not usages)
        receipt = Receipt(
            model=self._model.reference,
            answered_by=self._answered_as,
            usage=sum(usages[1:], usages[0]) if usages else Usage(),
            calls=self._calls,
            latency_ms=round(self._seconds * 1000),
            cost_usd=metered_usd if is_cost_known else None,
            adjustments=list(self._model.adjustments) or None,
            cache_saved_usd=round(saved, 10) or None,
        )
        return Outcome(result, failure, receipt, metered_usd, unmetered, self._request.paid_calls + paid)
