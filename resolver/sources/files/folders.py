"""Finds the files of a support bundle, or of any other folder, that hold objects."""

import re
from pathlib import Path

_SUFFIXES = (".json", ".yaml", ".yml")
# sos names a file after the command that wrote it, with underscores for spaces and no suffix.
_COMMAND_OUTPUT = re.compile(r"_get_(.*_)?-o_?(json|yaml)(_|$)")
_POD_LIST = re.compile(rb"""kind"?: *"?PodList\b""")
# The value is an address, or the stars that a redactor put in its place.
_ADDRESS_FIELD = re.compile(rb"""[\s"](podIP|hostIP)"?: *["']?(?:[0-9a-f]+[.:]|\*)""")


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
    """Whether a file that cannot be parsed has a list of pods, or a pod's status, in its text."""
    try:
        # Without its zero bytes, UTF-16 reads as ASCII does.
        text = file.read_bytes().replace(b"\0", b"")
    except OSError:
        return False
    # Custom resources often repeat one of a pod's two addresses, and seldom both.
    has_status = set(_ADDRESS_FIELD.findall(text)) == {b"podIP", b"hostIP"}
    return has_status or _POD_LIST.search(text) is not None
