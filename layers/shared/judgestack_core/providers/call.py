"""One request put to one model, through retries, fallbacks and one chance to correct a bad reply."""

import asyncio
import random
import time
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from judgestack_core.domain.evaluation.verdict import Failure, Receipt, Usage
from judgestack_core.domain.judges.verdict_types import BadAnswer
from judgestack_core.providers.config import Profile
from judgestack_core.providers.connection import Address, Connections
from judgestack_core.providers.failures import REJECTED
from judgestack_core.providers.limiter import ConcurrencyLimiter
from judgestack_core.providers.negotiation import concede, setting_rejected
from judgestack_core.providers.request import LARGER_ALLOWANCE, MAX_QUOTED_REPLY, ModelRequest, Outcome
from judgestack_core.providers.wire import Chat, Reply

MAX_RETRIES = 3
MAX_RAW_REPLY = 2_000
BYTES_PER_TOKEN_AT_MOST, BYTES_PER_TOKEN_AT_LEAST = 8, 3

NO_SECOND_CALL = Failure(
    code="over_budget", message="the reply could not be used, and the budget left no room to ask again", remedy="retry"
)

T = TypeVar("T")


class ModelCall(Generic[T]):
    def __init__(
        self,
        request: ModelRequest[T],
        connections: Connections,
        limiters: Sequence[ConcurrencyLimiter],
        deadline: float,
        mark: str,
    ) -> None:
        self._request, self._connections, self._limiters, self._deadline = request, connections, limiters, deadline
        self._model = model = request.model
        response_format = request.response_format
        examples = response_format.examples if model.profile.worked_examples else ()
        turns: list[Any] = [turn for asked, said in examples for turn in (("user", asked), ("assistant", said))]
        # No gateway stands before the embedded model, and a random mark would sway so small a model's verdicts.
        signature = "" if model.is_embedded else f"\n[{mark}]"
        turns.append(("user", f"{request.text}\n{signature}\n{response_format.closing}"))
        self._chat = Chat(response_format.instructions + signature, turns, response_format.schema)
        self._overrides: dict[str, Any] = {} if request.temperature is None else {"temperature": request.temperature}
        if request.output_tokens:
            self._overrides["max_output_tokens"] = request.output_tokens
        self._concessions: dict[str, Any] = {}
        self._notes: list[str] = []
        self._replies: list[Reply] = []
        self._calls = self._retries = 0
        self._seconds = 0.0
        self._abandoned = 0
        self._in_flight = False

    async def run(self) -> Outcome[T]:
        address = self._refuse_early() or await self._locate()
        if isinstance(address, Failure):
            return self.outcome(None, address)
        while True:
            reply = await self._call(address)
            if isinstance(reply, Failure):
                if failure := await self._recover(reply):
                    return self.outcome(None, failure)
                continue
            self._remember(reply)
            try:
                return self.outcome(self._read(reply), None)
            except BadAnswer as problem:
                if len(self._replies) > 1 or reply.stop in ("refusal", "context"):
                    raw = reply.text[:MAX_RAW_REPLY]
                    return self.outcome(None, Failure(code=problem.code, message=str(problem)[:500], raw_reply=raw))
                if not self._request.may_correct:
                    return self.outcome(None, NO_SECOND_CALL)
                self._ask_again(reply, problem)

    @property
    def _profile(self) -> Profile:
        changes = self._concessions | self._overrides
        return self._model.profile.model_copy(update=changes) if changes else self._model.profile

    def _refuse_early(self) -> Failure | None:
        profile = self._profile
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
        try:
            async with asyncio.timeout(self._deadline - time.monotonic()):
                return await self._connections.locate(self._model)
        except TimeoutError:
            message = "the embedded model is still being downloaded or loaded; try again shortly"
            return Failure(code="model_loading", message=message, remedy="retry", retry_after=10)

    async def _call(self, address: Address) -> Reply | Failure:
        lane, model_limiter = self._request.lane, self._limiters[0]
        entered: list[ConcurrencyLimiter] = []
        try:
            if busy := await self._wait_for_turn(entered):
                return busy
            started = time.monotonic()
            allowed = min(self._model.profile.timeout_seconds, self._deadline - started)
            self._calls += 1
            self._in_flight = True
            try:
                async with asyncio.timeout(allowed):
                    reply = await self._connections.exchange(self._model, address, self._profile, self._chat)
            except TimeoutError:
                self._abandoned += 1
                reply = Failure(code="provider_timeout", message=f"no reply came in {allowed:.0f} s", remedy="retry")
            self._in_flight = False
            self._seconds += time.monotonic() - started
            if isinstance(reply, Reply):
                model_limiter.succeeded()
            elif reply.code == "rate_limited":
                model_limiter.throttled(started, reply.retry_after)
            elif reply.code == "connection_lost":
                self._abandoned += 1
            return reply
        finally:
            for limiter in entered:
                limiter.leave(lane)

    async def _wait_for_turn(self, entered: list[ConcurrencyLimiter]) -> Failure | None:
        """A call starts only while there is time for it to finish."""
        remaining = self._deadline - time.monotonic()
        patience = remaining - min(self._model.profile.timeout_seconds, remaining / 2)
        try:
            async with asyncio.timeout(patience):
                for limiter in self._limiters:
                    await limiter.enter(self._request.lane)
                    entered.append(limiter)
                    while (pause := limiter.closed_until - time.monotonic()) > 0:
                        if pause > patience:
                            message = f"the provider asked for a pause of {pause:.0f} s"
                            return Failure(code="rate_limited", message=message, remedy="retry", retry_after=pause)
                        await asyncio.sleep(pause)
        except TimeoutError:
            return Failure(code="model_busy", message="every place for a call is taken", remedy="retry", retry_after=1)
        return None

    async def _recover(self, failure: Failure) -> Failure | None:
        """Prepares another try, or gives the failure to report."""
        if failure.code == REJECTED:
            pinned = self._model.pinned | self._overrides.keys()
            step = concede(self._profile, failure, pinned, self._concessions, guess=not self._model.is_known)
            if isinstance(step, Failure):
                return step
            self._concessions[step.field] = step.value
            self._notes.append(step.note)
            return None
        # A call that timed out may still be charged, so repeating it is the caller's decision.
        if (
            failure.remedy != "retry"
            or failure.code in ("provider_timeout", "model_busy")
            or self._retries == MAX_RETRIES
        ):
            return failure
        delay = (failure.retry_after or 0) + random.uniform(0.5, 1) * 0.25 * 2**self._retries
        if delay > (self._deadline - time.monotonic()) / 2:
            return failure
        self._retries += 1
        await asyncio.sleep(delay)
        return None

    def _remember(self, reply: Reply) -> None:
        self._replies.append(reply)
        if self._concessions:
            self._model.profile = self._model.profile.model_copy(update=self._concessions)
            self._model.adjustments = tuple(dict.fromkeys([*self._model.adjustments, *self._notes]))

    def _read(self, reply: Reply) -> T:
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
        return self._request.read(reply.text)

    def _ask_again(self, reply: Reply, problem: BadAnswer) -> None:
        if problem.code == "output_truncated":
            self._overrides["max_output_tokens"] = self._profile.max_output_tokens * LARGER_ALLOWANCE
        said = reply.text[:MAX_QUOTED_REPLY].strip() or "(nothing)"
        correction = f"That cannot be used: {str(problem)[:500]}. Reply with your own answer, as one short JSON object."
        self._chat = self._chat._replace(turns=[*self._chat.turns, ("assistant", said), ("user", correction)])

    def outcome(self, result: T | None, failure: Failure | None) -> Outcome[T]:
        usages = [reply.usage for reply in self._replies if reply.usage]
        unmetered = len(self._replies) - len(usages) + self._abandoned + self._in_flight
        cost = self._model.cost
        metered_usd = round(sum(map(cost, usages)), 10) if cost else 0
        is_cost_known = not unmetered and (cost is not None or not usages)
        answered_as = self._replies[-1].model if self._replies else None
        receipt = Receipt(
            model=self._model.reference,
            answered_by=answered_as[:200] if isinstance(answered_as, str) else None,
            usage=sum(usages[1:], usages[0]) if usages else Usage(),
            calls=self._calls,
            latency_ms=round(self._seconds * 1000),
            cost_usd=metered_usd if is_cost_known else None,
            adjustments=list(self._model.adjustments) or None,
        )
        return Outcome(result, failure, receipt, metered_usd, unmetered)
