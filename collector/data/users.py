"""What the tap tells the detector of users' open requests: whose they are, and which kinds go unanswered."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0, le=10**12)]
Seconds = Annotated[float, Meta(ge=0, le=10**12)]


class Holder(Struct, frozen=True):
    """The tenant that holds most of the work in progress. `measure/held_work.py` says how work is weighed."""

    tenant: str
    share: Annotated[float, Meta(ge=0, le=1)]

    def describe(self) -> str:
        return f"The tenant {self.tenant} holds {self.share:.0%} of the work in progress"


class RequestKind(Struct, frozen=True, omit_defaults=True):
    """Requests are of one kind if they agree in all of these fields."""

    route: str
    model: str | None = None
    stream: bool = False
    tools: bool = False
    schema: bool = False  # The reply must be JSON, or follow a grammar.


class Unanswered(Struct, frozen=True):
    """A request that has had no token. It came `age` seconds ago, and has waited for less if it has ended."""

    age: Seconds
    waited: Seconds
    overtaken_by: Seconds  # While it waited, a request that came this much later had a token.
    overtaken_in_model: Seconds  # This is the same among the requests for its model.
    prompt_tokens: Count
    output_limit: Count | None = None


class KindWaits(Struct, frozen=True, omit_defaults=True):
    kind: RequestKind
    served_ago: Seconds | None = None  # A request of this kind last got a token so long ago.
    longest_wait: Seconds = 0.0  # This is among its recent requests that did get a token.
    unanswered: tuple[Unanswered, ...] = ()  # These few came after its last served request, the oldest first.
