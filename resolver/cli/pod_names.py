"""Lets people write a pod's name as they do for kubectl."""

import argparse
import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Unpack

from google.protobuf.message import Message

from resolver.batches import ResolveOptions, Time
from resolver.cli.asking import M, Source, open_source
from resolver.core.keys import InvalidKeyError, parse_key
from resolver.v1 import resolver_pb2 as pb

_BARE_NAME = re.compile(r"(?!.*\.(svc|pod)(\.|$))[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
_RESOURCE_PREFIXES = ("pod/", "pods/", "po/")


@contextlib.contextmanager
def open_with_pod_names(args: argparse.Namespace) -> Iterator[Source]:
    """Like `open_source`, but a single `--namespace` also says where a bare name is."""
    namespace = args.namespace[0] if len(args.namespace) == 1 else ""
    default_server = os.environ.get("RESOLVER_SERVER") and not (args.kubeconfig or args.context)
    if namespace and (args.server or default_server or args.history or args.demo or args.snapshot):
        # Here the option has no cluster to narrow down.
        args = argparse.Namespace(**vars(args) | {"namespace": ()})
    with open_source(args) as source:
        yield _PodNames(source, namespace)


class _PodNames:
    """A `Source` that puts a namespace before bare names, and explains a miss for `pod/NAME`."""

    def __init__(self, source: Source, namespace: str) -> None:
        self._source = source
        self._namespace = namespace

    def resolve_many(
        self,
        keys: Iterable[str],
        *,
        times: Iterable[Time] | None = None,
        **options: Unpack[ResolveOptions],
    ) -> list[pb.Answer]:
        asked = [self._qualified(key) for key in keys]
        answers = self._source.resolve_many(asked, times=times, **options)
        for key, answer in zip(asked, answers, strict=True):
            _add_hint(key, answer)
        return answers

    def call(self, method: str, request: Message, reply_type: type[M]) -> M:
        if isinstance(request, pb.ExplainRequest):
            request.key = self._qualified(request.key)
        reply = self._source.call(method, request, reply_type)
        if isinstance(request, pb.ExplainRequest) and isinstance(reply, pb.ExplainResponse):
            _add_hint(request.key, reply.answer)
        return reply

    def stream(self, method: str, request: Message, reply_type: type[M]) -> Iterator[M]:
        return self._source.stream(method, request, reply_type)

    def _qualified(self, key: str) -> str:
        if self._namespace and _BARE_NAME.fullmatch(key.strip()):
            try:
                parse_key(key, lambda _: False, ())
            except InvalidKeyError:
                return f"{self._namespace}/{key.strip()}"
        return key


def _add_hint(key: str, answer: pb.Answer) -> None:
    if answer.outcome == pb.OUTCOME_UNKNOWN and key.strip().startswith(_RESOURCE_PREFIXES):
        prefix, _, name = key.strip().partition("/")
        answer.detail = (
            f"{prefix!r} was read as a namespace; write NAMESPACE/{name}, or -n NAMESPACE {name}"
        )
