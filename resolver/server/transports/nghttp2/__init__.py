"""Serves gRPC on the event loop, with libnghttp2 for HTTP/2. Only this package imports `ngh2`.

A `Listener` accepts sockets. Each is a `Link` that carries a `Connection`, which gives every call
a `Stream`. The streams of `calls` go to the dispatcher, and those of `exports` to the OTLP proxy.
"""
