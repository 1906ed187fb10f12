"""Says in a few lines what a snapshot's files held that was not read."""

import logging
from collections import Counter
from enum import Enum

_LINES_PER_LOSS = 3

log = logging.getLogger(__name__)


class Loss(Enum):
    """What was skipped, from the most serious down. Each value is its name in a warning."""

    PODS = "pods, or files that may have held pods"
    FILE = "files that cannot be parsed"
    OTHER = "values that are not readable Kubernetes objects"


class Skipped:
    """Gathers warnings. Each kind of loss has its own lines, so no pod is lost among the rest."""

    def __init__(self) -> None:
        self._counts: Counter[Loss] = Counter()
        self._first: dict[Loss, list[str]] = {loss: [] for loss in Loss}

    def add(self, loss: Loss, warning: str) -> None:
        self._counts[loss] += 1
        if self._counts[loss] <= _LINES_PER_LOSS:
            self._first[loss].append(warning)

    def warn(self) -> None:
        for loss, warnings in self._first.items():
            count = self._counts[loss]
            if loss is Loss.OTHER and count > len(warnings):
                log.warning("skipped %d %s; the first is %s", count, loss.value, warnings[0])
                continue
            for warning in warnings:
                log.warning("%s", warning)
            if count > len(warnings):
                log.warning("in all, skipped %d %s", count, loss.value)
