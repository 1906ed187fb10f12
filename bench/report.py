"""A run's figures as text, Markdown and JSON."""

import json
from collections import Counter
from dataclasses import asdict, dataclass

from bench.figures import Figure, Result

_HEADINGS = ["Scenario", "Figure", "Ours", "Against", "Ratio", "Target", "Result", "Note"]
_VERDICTS = {True: "met", False: "MISSED", None: ""}
_RESULT = _HEADINGS.index("Result")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Report:
    """Renders the results of a run, and judges each figure by its target."""

    facts: dict[str, object]
    results: list[Result]
    speed: float

    def text(self) -> str:
        rows = [_HEADINGS, *self._rows()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        facts = [f"{name}: {value}" for name, value in self.facts.items()]
        return "\n".join([*facts, "", *table, "", self._summary(), ""])

    def markdown(self) -> str:
        rows = [_HEADINGS, ["---"] * len(_HEADINGS), *self._rows()]
        table = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
        facts = [f"- {name}: {value}" for name, value in self.facts.items()]
        return "\n".join([*table, "", self._summary(), "", *facts, ""])

    def json(self) -> str:
        results = [
            asdict(result) | {"figures": [self._judged(figure) for figure in result.figures]}
            for result in self.results
        ]
        return json.dumps({"facts": self.facts, "speed": self.speed, "results": results}, indent=2)

    def _judged(self, figure: Figure) -> dict[str, object]:
        return asdict(figure) | {
            "versus": figure.versus and figure.versus._asdict(),
            "ratio": figure.ratio(self.speed),
            "target": figure.target(self.speed),
            "met": figure.met(self.speed),
            "met_unscaled": figure.met(1),
        }

    def _rows(self) -> list[list[str]]:
        rows = []
        for result in self.results:
            rows += [[result.scenario, *self._cells(figure)] for figure in result.figures]
            if why := result.failed or result.skipped:
                verdict = "FAILED" if result.failed else "skipped"
                rows.append([result.scenario, *[""] * 5, verdict, " ".join(why.split())[:200]])
        return rows

    def _cells(self, figure: Figure) -> list[str]:
        ratio, versus = figure.ratio(self.speed), figure.versus
        return [
            figure.name,
            f"{number(figure.value)} {figure.unit}",
            f"{versus.name} {number(versus.value)}" if versus else "",
            "" if ratio is None else f"{ratio:.2f}x",
            self._target(figure),
            _VERDICTS[figure.met(self.speed)],
            figure.note,
        ]

    def _target(self, figure: Figure) -> str:
        if (target := figure.target(self.speed)) is None:
            return ""
        text = f"{'≤' if figure.at_least is None else '≥'} {number(target)}"
        if figure.scales:
            return f"{text} (unscaled {number(figure.bound)}: {_VERDICTS[figure.met(1)].lower()})"
        return f"{text}x" if figure.versus else text

    def _summary(self) -> str:
        counts = Counter(row[_RESULT].lower() for row in self._rows() if row[_RESULT])
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        return (
            f"{verdicts or 'No targets'}. Absolute rates are scaled by {self.speed:.2f}."
            " A ratio is ours over what it is against, or else over the target."
        )
