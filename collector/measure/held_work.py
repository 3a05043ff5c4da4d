"""Find the tenant that holds most of the server's work, from samples of the users' open requests."""

from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

from collector.data.users import Holder

_SAMPLES = 15  # A share over this many seconds is steady, and follows a flood before any incident opens.
# A running request counts as its context plus this many tokens. Its true cost to a GPU is 600 to 2,000, by model.
_TOKENS_LIKE_A_REQUEST = 1000
_MOST = 0.55  # A tenant is named from this share on. At one half, two equal tenants would be named by turns.


class OpenWork(NamedTuple):
    since: float
    tenant: str | None
    context_tokens: float
    is_stream: bool
    has_token: bool


class HeldWork:
    """A request that waits in the queue holds nothing: its tenant is a victim."""

    def __init__(self) -> None:
        self._samples: deque[tuple[Counter[str | None], Counter[str | None]]] = deque(maxlen=_SAMPLES)
        self._tenants: set[str | None] = set()

    def meet(self, tenant: str | None) -> None:
        """A server's only tenant is not worth naming, so the first two are remembered."""
        if len(self._tenants) < 2:
            self._tenants.add(tenant)

    def add_sample(self, requests: Sequence[OpenWork], running: float | None, newest_answered: float) -> None:
        """Of the requests without a token, the oldest fill what is left of the batch, whose size is `running`.

        Without that, a request that does not stream is known to be running only once a later one has been answered.
        """
        sure: Counter[str | None] = Counter()
        unsure: Counter[str | None] = Counter()
        spare = (running or 0) - sum(each.has_token for each in requests)
        for each in sorted(requests, key=lambda each: each.since):
            work = round(_TOKENS_LIKE_A_REQUEST + each.context_tokens)
            if each.has_token or spare > 0:
                sure[each.tenant] += work
                spare -= not each.has_token
            elif running is None and not each.is_stream:
                (sure if each.since < newest_answered else unsure)[each.tenant] += work
        self._samples.append((sure, unsure))

    def holder(self) -> Holder | None:
        """The share is the least that the tenant holds, whichever of the unsure requests are running."""
        sure: Counter[str | None] = Counter()
        unsure: Counter[str | None] = Counter()
        for sampled_sure, sampled_unsure in self._samples:
            sure.update(sampled_sure)
            unsure.update(sampled_unsure)
        if len(self._tenants) < 2 or not sure:
            return None
        [(tenant, work)] = sure.most_common(1)
        share = work / (sure.total() + unsure.total() - unsure[tenant])
        return Holder(tenant, round(share, 3)) if tenant and share >= _MOST else None
