"""What the tests of snapshot files share."""

import json

from resolver.sources.files.snapshot import load_snapshot
from testbed.objects import RULES
from testbed.stores import as_message, resolver_over


def write_files(folder, files):
    """Writes text and bytes as they are, and anything else as JSON."""
    for name, content in files.items():
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def chains(path, *keys):
    """Each key's owners as `Kind/name`, from the pod's own upwards."""
    resolver = resolver_over(load_snapshot(path, RULES))
    answers = [as_message(resolver.resolve(key)) for key in keys]
    return [[f"{link.kind}/{link.name}" for link in answer.chain] for answer in answers]


def without_kind(value):
    return {key: each for key, each in value.items() if key not in ("kind", "apiVersion")}
