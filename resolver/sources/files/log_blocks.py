"""Takes the containers' logs out of what `kubectl cluster-info dump` prints."""

import re
from collections.abc import Iterable, Iterator

# A log need not end with a newline, so only a block's start is sure to begin a line.
_MARKER = re.compile(r"==== (START|END) logs for (container \S{1,253} of pod \S{1,317}) ====")
_LONGEST_MARKER = 1024
# Older versions of kubectl end a dump with this line.
_LAST_LINE = re.compile(r"(?<=\n)Cluster info dumped to standard output\s*\Z")


def without_log_blocks(pieces: Iterable[str]) -> Iterator[str]:
    """Each block becomes as many empty lines, so that errors give the file's own line numbers.

    Raises `ValueError` where it cannot be sure which text is a log.
    """
    inside = ""
    ended: set[str] = set()
    starts_line = True
    for text, marker in _split_at_markers(pieces):
        yield "\n" * text.count("\n") if inside else text
        if text:
            starts_line = text.endswith("\n")
        if marker is None:
            continue
        edge, container = marker.groups()
        if edge == "END" and container in ended:
            # A container that prints its own marker could pass off its log as objects.
            raise ValueError(
                f"the log of {container} ends twice; make the dump with --output-directory"
            )
        if edge == "END" and container == inside:
            ended.add(container)
            inside = ""
        elif edge == "START" and starts_line and not inside:
            inside = container
        elif not inside:
            yield marker[0]
        starts_line = False
    if inside:
        raise ValueError(f"the file is cut short, within the log of {inside}")


def _split_at_markers(pieces: Iterable[str]) -> Iterator[tuple[str, re.Match[str] | None]]:
    """Yields all the text in stretches, each with the marker that follows it, if one does."""
    held = ""
    for piece in pieces:
        text, position = held + piece, 0
        for marker in _MARKER.finditer(text):
            yield text[position : marker.start()], marker
            position = marker.end()
        # A marker may begin near the end of this piece, and end in the next.
        safe = max(position, len(text) - _LONGEST_MARKER)
        yield text[position:safe], None
        held = text[safe:]
    yield _LAST_LINE.sub("", held), None
