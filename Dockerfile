ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml requirements-dev.txt README.md ./
COPY resolver resolver
RUN python -m venv --without-pip /app
RUN python -m pip --python /app/bin/python install --no-cache-dir --no-compile \
    --constraint requirements-dev.txt ".[fast]"
# These stay valid when an image builder rewrites the files' times.
RUN python -m compileall -q -j 0 --invalidation-mode unchecked-hash /app/lib

FROM ${BASE}
COPY --from=build /app /app
ENV PATH=/app/bin:$PATH
# The base image has no .pyc files for the standard library, and a read-only root can get none
# later. Importing writes those that we need.
RUN python -c "import resolver.cli.serve, resolver.server.app, resolver.server.metrics, \
    resolver.sources.kube.credential_loader.main, uvloop"
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 50051 9464
ENTRYPOINT ["resolver"]
CMD ["serve"]
