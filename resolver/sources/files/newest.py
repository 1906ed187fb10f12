"""Tells copies of one object, which overlapping files hold, from different objects."""

from resolver.core.records import Pod, Resource
from resolver.sources.files.uids import Name, name_of, references_of


class NewestCopies:
    """Keeps the newest copy of each object. An equal UID alone never makes two objects one."""

    def __init__(self) -> None:
        self._versions: dict[tuple[str, Name, int], int] = {}
        self._records: dict[tuple[str, Name, int], dict[object, Pod | Resource]] = {}

    def add(self, record: Pod | Resource, created: int, resource_version: str) -> None:
        identity = (record.uid, name_of(record), created)
        version = int(resource_version[:30]) if resource_version.isdecimal() else 0
        if version > self._versions.get(identity, -1):
            self._versions[identity] = version
            self._records[identity] = {}
        if version == self._versions[identity]:
            # One version of an object has one set of owners and addresses. Records that differ
            # in them are different objects, whose names an anonymiser has made the same.
            addresses = record.ips if isinstance(record, Pod) else record.addresses
            self._records[identity][references_of(record), addresses] = record

    def records(self) -> list[Pod | Resource]:
        return [record for records in self._records.values() for record in records.values()]
