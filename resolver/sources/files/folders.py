"""Finds the files of a support bundle, or of any other folder, that hold objects."""

import re
from pathlib import Path

_SUFFIXES = (".json", ".yaml", ".yml")
# sos names a file after the command that wrote it, with underscores for spaces and no suffix.
_COMMAND_OUTPUT = re.compile(r"_get_(.*_)?-o_?(json|yaml)(_|$)")
_POD_TEXT = re.compile(rb"""kind"?: *"?PodList\b|[\s"]podIP"?: *["']?[0-9a-f*]+[.:A-Z]""")


def files_in(folder: Path) -> list[Path]:
    """The JSON and YAML files of a folder tree, without the hidden ones."""
    return sorted(
        file
        for file in folder.rglob("*")
        if (file.suffix.lower() in _SUFFIXES or _COMMAND_OUTPUT.search(file.name))
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )


def is_named_for_pods(file: Path) -> bool:
    """Whether it is where kubectl, must-gather, troubleshoot.sh or sos would put pods."""
    folders = (file.parent.name, file.parent.parent.name)
    return file.stem == "pods" or "pods" in folders or "pods" in file.name.split("_")


def shows_pods(file: Path) -> bool:
    """Whether a file that cannot be parsed has a list of pods, or a pod's address, in its text."""
    try:
        # Without its zero bytes, UTF-16 reads as ASCII does.
        return _POD_TEXT.search(file.read_bytes().replace(b"\0", b"")) is not None
    except OSError:
        return False
