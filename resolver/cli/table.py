"""Prints a table for people, a few rows at a time."""

import sys
from collections.abc import Iterable, Sequence

from resolver.core.text import printable


class Table:
    """Aligns rows as they come. A column widens when it must, and never narrows."""

    def __init__(self) -> None:
        self._titles: Sequence[str] = ()
        self._widths: list[int] = []
        self._clusters: set[str] = set()

    def shows_clusters(self, clusters: Iterable[str]) -> bool:
        """Takes in the next rows' clusters. They need a column once there have been several."""
        self._clusters.update(filter(None, clusters))
        return len(self._clusters) > 1

    def print(self, titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """The titles are printed only when they differ from the last."""
        lines = [list(map(printable, row)) for row in rows]
        if titles != self._titles:
            self._titles, self._widths = titles, [0] * len(titles)
            lines.insert(0, list(titles))
        for position, column in enumerate(zip(*lines, strict=True)):
            self._widths[position] = max(self._widths[position], *map(len, column))
        sys.stdout.writelines(
            "  ".join(map(str.ljust, line, self._widths)).rstrip() + "\n" for line in lines
        )
