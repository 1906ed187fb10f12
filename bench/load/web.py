"""Lookups over HTTP and JSON, with the answers that `bench.layout` says they get."""

import json
from collections.abc import Sequence

from google.protobuf.json_format import ParseDict

from bench.load.generator import Work
from bench.load.http1 import Http1, post
from bench.load.lookups import BATCH_KEYS, Key, check_answer, groups
from resolver.v1 import resolver_pb2 as pb


def single(keys: Sequence[Key]) -> Work:
    def check(index: int, reply: bytes) -> None:
        answer = ParseDict(json.loads(reply), pb.Answer(), ignore_unknown_fields=True)
        check_answer(keys[index], answer)

    requests = [f"GET /v1/resolve?key={k.text} HTTP/1.1\r\nHost: localhost\r\n\r\n" for k in keys]
    return Work(Http1, [each.encode() for each in requests], check, connections=32, depth=1)


def batch(keys: Sequence[Key], *, brief: bool) -> Work:
    batches = groups(keys, BATCH_KEYS)

    def check(index: int, reply: bytes) -> None:
        answers = ParseDict(json.loads(reply), pb.BatchResolveResponse()).answers
        for key, answer in zip(batches[index], answers, strict=True):
            check_answer(key, answer)

    bodies = [json.dumps({"keys": [k.text for k in each], "brief": brief}) for each in batches]
    requests = [post("/v1/resolve", len(body), {}) + body.encode() for body in bodies]
    return Work(Http1, requests, check, units=BATCH_KEYS, depth=1, sample_interval=0.5)
