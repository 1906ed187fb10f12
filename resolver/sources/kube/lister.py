"""Lists one collection, in whichever way the server and the link allow."""

from collections.abc import AsyncGenerator, AsyncIterator

from resolver.sources.decode import Wire
from resolver.sources.kube.api import Api, ApiError, Endpoint, StreamCutError, accept_header
from resolver.sources.kube.freshness import is_older
from resolver.sources.kube.replies import list_items
from resolver.wire import kubernetes_pb2 as wire

_PAGE = "500"
# The server aborts any request but a watch after 60 s.
_LIST_SILENCE = 65.0
_PROBE_SILENCE = 5.0
# A selector on the name makes the server read one key, however large the collection is.
_NO_OBJECT = {"limit": "1", "fieldSelector": "metadata.name=workload-resolver-version-probe"}
# A proxy that filters lists, as Teleport does, gives one of these for a form that it cannot read.
_REFUSALS_OF_METADATA = (400, 406, 415, 500)


class Lister:
    """Never returns a list that is older than the version that it is given, unless etcd is."""

    def __init__(self, api: Api, endpoint: Endpoint, namespace: str, message: type[Wire]) -> None:
        self._api = api
        self._endpoint = endpoint
        self._namespace = namespace
        self._message = message
        self.metadata_only = message is wire.Object
        """Whether the last list got by with metadata, so that other requests can too."""
        self.from_etcd = False
        """Whether the next list must bypass the server's cache."""
        self.version = ""
        """Of the last list that was read to its end."""

    async def items(self, not_older_than: str) -> AsyncGenerator[list[bytes], None]:
        """Yields the objects in runs. It asks the server's cache if it can, and else etcd."""
        if self.from_etcd:
            query = {"limit": _PAGE}
        elif not_older_than:
            query = {"resourceVersion": not_older_than, "resourceVersionMatch": "NotOlderThan"}
        else:
            query = {"resourceVersion": "0", "limit": _PAGE}
        try:
            async for run in self._pages(query):
                yield run
            if not self.from_etcd and is_older(self.version, not_older_than):
                raise ApiError(504, "its list is older than what we have")
        except ApiError as error:
            # 504: it is behind us. 410: a page token expired. A cut: too much for one reply.
            cut = isinstance(error, StreamCutError)
            self.try_other_form_after(error, cut_again=cut and self.from_etcd)
            self.from_etcd |= cut or error.status in (410, 504)
            raise
        self.from_etcd = False

    def try_other_form_after(self, error: ApiError, *, cut_again: bool = False) -> None:
        """Retries take turns with metadata and whole objects, as either may be what is refused."""
        if (cut_again or error.status in _REFUSALS_OF_METADATA) and self._message is wire.Object:
            self.metadata_only = not self.metadata_only

    async def probe(self, *, from_etcd: bool) -> str:
        """The server's present version of the kind, which is the same in every namespace."""
        path, page = self._endpoint.path(self._namespace or "default"), wire.ListMeta()
        query = _NO_OBJECT if from_etcd else _NO_OBJECT | {"resourceVersion": "0"}
        async with self._api.get(path, query, self._accept(), _PROBE_SILENCE) as response:
            async for _ in list_items(self._api, response, wire.Object, page):
                pass
        return page.resource_version

    async def _pages(self, query: dict[str, str]) -> AsyncIterator[list[bytes]]:
        api, path = self._api, self._endpoint.path(self._namespace)
        while True:
            page = wire.ListMeta()
            async with api.get(path, query, self._accept(), _LIST_SILENCE) as response:
                async for run in list_items(api, response, self._message, page):
                    yield run
            if not page.continue_token:
                self.version = page.resource_version
                return
            query = {"limit": _PAGE, "continue": page.continue_token}

    def _accept(self) -> str:
        return accept_header("PartialObjectMetadataList" if self.metadata_only else "")
