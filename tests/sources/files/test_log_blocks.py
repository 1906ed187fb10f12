import json
import tracemalloc

import pytest
import yaml

from resolver.core.errors import InputError
from resolver.sources.files.log_blocks import without_log_blocks
from testbed.objects import deployment, pod
from tests.sources.files.answers import chains

TOP, REPLICA_SET, POD = deployment("web", ip="10.0.0.1")
START = "==== START logs for container app of pod shop/web ====\n"
END = START.replace("START", "END")
INTRUDER = json.dumps(pod("intruder", TOP, ip="10.0.0.2"))
LOGS = {
    "empty": "",
    "no last newline": "ready\nstill go",
    "objects": f"{INTRUDER}\n---\n",
    "control characters": "\x1b[31m\0\r\n",
    "another pod's markers": (START + END).replace("web", "db") + INTRUDER,
}


def dump(log, write=json.dumps, separator=""):
    return f"{write(POD)}\n{START}{log}{END}{separator}{write(REPLICA_SET)}\n"


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize(
    "form", [(json.dumps, ""), (yaml.safe_dump, "---\n")], ids=["json", "yaml"]
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_no_log_is_read_and_every_object_is(log, form, encoding, newline, tmp_path):
    (tmp_path / "dump").write_text(dump(LOGS[log], *form), encoding, newline=newline)
    assert chains(tmp_path / "dump", "10.0.0.1", "10.0.0.2") == [
        ["ReplicaSet/web-5d8f7c9b64", "Deployment/web"],
        [],
    ]


def test_a_log_may_hold_bytes_that_are_not_text(tmp_path):
    (tmp_path / "dump").write_bytes(dump("BYTES").encode().replace(b"BYTES", b"\xff\xe9\xf0"))
    assert chains(tmp_path / "dump", "10.0.0.1")[0][-1] == "Deployment/web"


def test_the_last_line_of_an_older_kubectl_is_not_an_error(tmp_path):
    last = (START + END).replace("web", "db") + "Cluster info dumped to standard output\n"
    (tmp_path / "dump").write_text(dump("") + last)
    assert chains(tmp_path / "dump", "10.0.0.1")[0][-1] == "Deployment/web"


def test_logs_are_not_held_in_memory(tmp_path):
    path = tmp_path / "dump"
    path.write_text(dump(f"{'x' * 99}\n" * 300_000))
    tracemalloc.start()
    try:
        assert chains(path, "10.0.0.1")[0][-1] == "Deployment/web"
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 2


def test_pieces_may_end_anywhere_and_lines_keep_their_numbers():
    filler, quoted = "x" * 1100, f'"{START.strip()}"\n'
    text = f"{filler}\n{quoted}{START}one\n{filler}{END}{filler}"
    for cut in range(len(text)):
        kept = "".join(without_log_blocks([text[:cut], text[cut:]]))
        assert kept == f"{filler}\n{quoted}\n\n\n{filler}"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (dump(f"{END}{INTRUDER}\n{START}"), "shop/web ends twice"),
        (dump(f"{END}{INTRUDER}\n# "), "shop/web ends twice"),
        (dump("ready\n").partition(END)[0], "cut short, within the log of container app"),
    ],
    ids=["reopened", "commented out", "cut short"],
)
def test_a_log_with_no_certain_end_is_refused(text, complaint, tmp_path):
    (tmp_path / "dump").write_text(text)
    with pytest.raises(InputError, match=complaint):
        chains(tmp_path / "dump")
