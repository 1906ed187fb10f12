"""An SVG chart of how many times better than the best peer we are."""

from collections.abc import Iterable
from html import escape
from math import ceil, floor, log2

from bench.figures import Figure

_LABELS, _PLOT, _MARGIN, _ROW, _TOP = 350, 380, 60, 24, 62
_AHEAD, _BEHIND, _GRID, _INK = "#1f77b4", "#d95f02", "#d0d7de", "#1f2328"


def draw(figures: Iterable[Figure]) -> str | None:
    """Returns an SVG chart, or None if no peer was measured."""
    bars = [
        (f"{each.name} ({each.versus.name})", _advantage(each))
        for each in figures
        if each.versus and each.versus.is_peer
    ]
    if not bars:
        return None
    # On a logarithmic axis, half as good and twice as good are bars of the same length.
    powers = [log2(advantage) for _, advantage in bars]
    low, high = floor(min(*powers, -1)), ceil(max(*powers, 1))
    width, bottom = _LABELS + _PLOT + _MARGIN, _TOP + _ROW * len(bars)

    def x(power: float) -> float:
        return round(_LABELS + _PLOT * (power - low) / (high - low), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 16}" role="img"'
        f' width="{width}" font-family="sans-serif" font-size="13" fill="{_INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="16" y="26" font-size="15" font-weight="bold">Times better than the best peer'
        " (below 1x, the peer wins)</text>",
    ]
    for power in range(low, high + 1):
        label = f"{2**power}x" if power >= 0 else f"1/{2**-power}x"
        colour = _GRID if power else _INK
        parts.append(f'<path d="M{x(power)} {_TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x(power), _TOP - 10, "middle", label))
    for row, ((label, advantage), power) in enumerate(zip(bars, powers, strict=True)):
        top, (left, right) = _TOP + row * _ROW, sorted((x(0), x(power)))
        parts += [
            _text(_LABELS - 10, top + 16, "end", label),
            f'<rect x="{left}" y="{top + 4}" width="{right - left:.1f}" height="16"'
            f' fill="{_AHEAD if power >= 0 else _BEHIND}"/>',
            _text(right + 6, top + 16, "start", f"{advantage:.2f}x"),
        ]
    return "\n".join([*parts, "</svg>", ""])


def _advantage(figure: Figure) -> float:
    ratio = figure.value / figure.versus.value
    return ratio if figure.is_rate else 1 / ratio


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'
