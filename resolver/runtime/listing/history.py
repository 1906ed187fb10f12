"""What a list needs from the history database."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from resolver.core.answer import Answer
from resolver.core.time.claims import Claim
from resolver.core.time.coverage import Stretch
from resolver.core.time.window import When


class Recollection(Protocol):
    """What has been read from the history database."""

    def resolve(self, raw: str, when: When, cluster: str = "") -> Answer: ...

    def holders(self, key: str, cluster: str = "") -> list[tuple[Answer, Claim]]: ...

    def held_spans(
        self, address: str, cluster: str
    ) -> Iterator[tuple[float, float, Answer | None]]: ...

    def unobserved(
        self, since: float, until: float, now: float, cluster: str = ""
    ) -> list[tuple[str, Stretch]]: ...


class History(Protocol):
    """The history database's reader."""

    stands_alone: bool

    def remembered(self, now: float) -> tuple[float, float]: ...

    async def present(self) -> float: ...

    async def addresses(self, after: str, limit: int) -> list[str]: ...

    async def recall(self, spans: Iterable[tuple[str, float, float]]) -> Recollection: ...
