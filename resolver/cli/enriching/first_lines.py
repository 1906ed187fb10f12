"""Tells a log's format by its first lines."""

from collections.abc import Sequence

from resolver.cli.enriching.delimited import Header, possible_headers
from resolver.cli.enriching.rows import no_such_field
from resolver.cli.lines import Lines

# A title or comments may come before the header.
_MAX_LINES_BEFORE_HEADER = 50


def find_header(lines: Lines, wanted: Sequence[str]) -> tuple[int, Header] | None:
    """The first line that has all the wanted fields, with its position."""
    for position, text in enumerate(lines.texts[:_MAX_LINES_BEFORE_HEADER]):
        if _is_json(text):
            break
        for header in possible_headers(text):
            if all(map(header.positions, wanted)):
                return position, header
    return None


def why_no_header(lines: Lines, wanted: Sequence[str]) -> str:
    texts = [text for text in lines.texts[:_MAX_LINES_BEFORE_HEADER] if text.strip()]
    if "\0" in "".join(texts):
        return "it is not text; of compressed files, only gzip is read"
    if texts[0].lstrip().startswith("["):
        return "it has no header; if it is a JSON array, `jq -c '.[]'` makes lines of it"
    headers = [header for text in texts for header in possible_headers(text)]
    best = max(headers, key=lambda header: len(set(wanted).intersection(header.names)))
    return no_such_field([each for each in wanted if not best.positions(each)], best.names)


def is_remark(text: str) -> bool:
    return not text.strip() or text.startswith("#")


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def has_json(lines: Lines) -> bool:
    return any(map(_is_json, lines.texts)) and lines.texts[0].strip() != "["
