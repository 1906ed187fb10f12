"""Which Services select which pods. Selectors decide, so no EndpointSlice is read."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Generic, TypeVar

from resolver.core.index import Index
from resolver.core.records import Resource
from resolver.core.selected import Selected, selects
from resolver.core.store.entries import Family

T = TypeVar("T")

# Selectors can name any number of keys, and each index costs memory for every family.
_MAX_INDEXED_KEYS = 16

_Label = tuple[str, str, str]
"""A namespace, and a label's key and value."""


class Past(Generic[T]):
    """Values by namespace, which are dropped in the order in which they came."""

    def __init__(self) -> None:
        self._values: dict[str, deque[T]] = {}

    def __bool__(self) -> bool:
        return bool(self._values)

    def get(self, namespace: str) -> Sequence[T]:
        return self._values.get(namespace, ())

    def add(self, namespace: str, value: T) -> Callable[[], None]:
        """Returns the function with which the history drops it."""
        self._values.setdefault(namespace, deque()).append(value)
        return partial(self._drop_oldest, namespace)

    def _drop_oldest(self, namespace: str) -> None:
        self._values[namespace].popleft()
        if not self._values[namespace]:
            del self._values[namespace]


class _Families:
    """One namespace's families, indexed by the labels that its selectors have asked for."""

    def __init__(self) -> None:
        self.members: set[Family] = set()
        self._by_key: dict[str, Index[Family]] = {}

    def add(self, family: Family) -> None:
        self.members.add(family)
        for key, index in self._by_key.items():
            index.add(_values(family, key), family)

    def remove(self, family: Family) -> None:
        self.members.remove(family)
        for key, index in self._by_key.items():
            index.remove(_values(family, key), family)

    def with_label(self, key: str, value: str) -> Sequence[Family]:
        if key not in self._by_key:
            if len(self._by_key) == _MAX_INDEXED_KEYS:
                del self._by_key[next(iter(self._by_key))]
            index = self._by_key[key] = Index[Family]()
            for family in self.members:
                index.add(_values(family, key), family)
        return self._by_key[key].get(value)


def _values(family: Family, key: str) -> list[str]:
    return [value for each, value in family.template.labels if each == key]


class Selections:
    """Keeps each family's Services and each Service's families.

    A change to either costs no more than the other objects of its own namespace.
    """

    def __init__(self) -> None:
        self._families: dict[str, _Families] = {}
        self._services: dict[str, dict[_Label, dict[str, Resource]]] = {}
        """By namespace, then by one label of the selector, then by UID."""
        self._selected: dict[str, tuple[Resource, set[Family]]] = {}
        """By the Service's UID."""
        self.past_pods: Past[Selected] = Past()
        """Pods with the labels and owners that they no longer have."""
        self.past_services: Past[Resource] = Past()
        """Services with the selectors and addresses that they no longer have."""

    def __bool__(self) -> bool:
        present = self._families or self._services or self._selected
        return bool(present or self.past_pods or self.past_services)

    def families_of(self, service: Resource) -> Iterable[Family]:
        """For a Service as it is, or as it once was."""
        if (current := self._selected.get(service.uid)) and current[0] is service:
            return current[1]
        if not service.selector or (families := self._families.get(service.namespace)) is None:
            return ()
        _, key, value = _label_of(service)
        labelled = families.with_label(key, value)
        return [each for each in labelled if selects(service.selector, each.template.labels)]

    def has_services_in(self, namespace: str) -> bool:
        return namespace in self._services or bool(self.past_services.get(namespace))

    def past_pods_of(self, service: Resource) -> list[Selected]:
        past = self.past_pods.get(service.namespace)
        return [each for each in past if selects(service.selector, each.lineage.template.labels)]

    def services_of(self, family: Family) -> Sequence[Resource]:
        """The Services that select it, and the past versions of Services that would."""
        if not (past := self.past_services.get(family.template.namespace)):
            return family.services
        labels = family.template.labels
        return [*family.services, *(each for each in past if selects(each.selector, labels))]

    def add_family(self, family: Family) -> None:
        namespace, labels = family.template.namespace, family.template.labels
        if namespace not in self._families:
            self._families[namespace] = _Families()
        self._families[namespace].add(family)
        if by_label := self._services.get(namespace):
            for key, value in labels:
                for service in by_label.get((namespace, key, value), {}).values():
                    if selects(service.selector, labels):
                        self._link(service, family)

    def remove_family(self, family: Family) -> None:
        namespace = family.template.namespace
        self._families[namespace].remove(family)
        if not self._families[namespace].members:
            del self._families[namespace]
        for service in family.services:
            self._selected[service.uid][1].remove(family)

    def add_service(self, service: Resource) -> Iterable[Family]:
        """Returns the families that it selects."""
        if not service.selector:
            return ()
        families = self.families_of(service)
        by_label = self._services.setdefault(service.namespace, {})
        by_label.setdefault(_label_of(service), {})[service.uid] = service
        self._selected[service.uid] = service, set()
        for family in families:
            self._link(service, family)
        return families

    def remove_service(self, service: Resource) -> Iterable[Family]:
        """Returns the families that it selected."""
        if service.uid not in self._selected:
            return ()
        by_label, label = self._services[service.namespace], _label_of(service)
        del by_label[label][service.uid]
        if not by_label[label]:
            del by_label[label]
        if not by_label:
            del self._services[service.namespace]
        _, families = self._selected.pop(service.uid)
        for family in families:
            family.services = tuple(each for each in family.services if each.uid != service.uid)
        return families

    def _link(self, service: Resource, family: Family) -> None:
        self._selected[service.uid][1].add(family)
        family.services = tuple(sorted([*family.services, service], key=lambda s: (s.name, s.uid)))


def _label_of(service: Resource) -> _Label:
    """The longest value is as a rule the rarest, as a chart's or an application's name is."""
    key, value = max(service.selector, key=lambda pair: len(pair[1]))
    return service.namespace, key, value
