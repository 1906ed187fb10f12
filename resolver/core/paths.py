"""Reads the pod and the container out of a cgroup's path or a log file's."""

import re
from typing import NamedTuple

# The systemd driver writes a UID with underscores. A static pod's UID has no separators at all.
_UID = r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32}"
_ID = r"[0-9a-f]{64}"
_POD_CGROUP = re.compile(rf"(?:^|[/-])pod({_UID})(?:\.slice)?(?=$|[/:])")
# A container's cgroup is ID, RUNTIME-ID or RUNTIME-ID.scope, or follows the slice as :RUNTIME:ID.
_CONTAINER_CGROUP = re.compile(rf"(?:^|[/:])([a-z-]*[-:])?({_ID})(?:\.scope)?(?=$|/)")
_POD_LOG = re.compile(rf"(?:^|/)[a-z0-9-]+_[a-z0-9.-]+_({_UID})(?:/([a-z0-9-]+)(?:/[^/]*)?)?/?$")
# The kubelet cuts a file's name to 255 characters, which can leave only the start of the ID.
_CONTAINER_LOG = re.compile(r"(?:^|/)[a-z0-9.-]+_[a-z0-9-]+_[a-z0-9-]+-([0-9a-f]{12,64})\.log$")


class Path(NamedTuple):
    """What a path says. It has a pod's UID, a container's ID, or both."""

    pod_uid: str = ""
    container_id: str = ""
    container: str = ""
    """The container's name."""


def parse_path(text: str) -> Path | None:
    """Takes a path under any root, and a whole line of /proc/PID/cgroup."""
    text = text.replace("\\", "/")  # Windows nodes have the same log paths.
    if match := _CONTAINER_LOG.search(text):
        return Path(container_id=match[1])
    if match := _POD_LOG.search(text):
        return Path(match[1], container=match[2] or "")
    # Where a cluster's nodes are themselves containers, the last pod in the path is its own.
    if pods := list(_POD_CGROUP.finditer(text)):
        container = _CONTAINER_CGROUP.match(text, pods[-1].end())
        return Path(pods[-1][1].replace("_", "-"), _container_id(container))
    # Inside a cgroup namespace, the pod's part of the path may be out of sight.
    containers = list(_CONTAINER_CGROUP.finditer(text))
    return Path(container_id=containers[-1][2]) if containers else None


def _container_id(cgroup: re.Match[str] | None) -> str:
    """CRI-O's monitor has a cgroup that is named after a container, but is not that container."""
    return "" if cgroup is None or "conmon" in (cgroup[1] or "") else cgroup[2]
