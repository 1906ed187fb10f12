"""Decides which tests run on both of the server's gRPC engines."""

import inspect
from pathlib import Path
from types import CodeType

from testbed.server import Server

ENGINES = ("grpcio", "nghttp2")

_TESTS = Path(__file__).resolve().parents[1] / "tests"
# Their subject is the API server, credentials or packaging. The last starts both itself.
_ON_ONE_ENGINE = (
    *("bench", "deploy", "history", "sources", "protocols/test_pod_info.py"),
    *("server/test_cases.py", "server/test_clusters.py", "server/test_engines_agree.py"),
)


def involves_a_listener(metafunc) -> bool:
    """Whether a test asks for `engine`, or it or one of its fixtures starts a `Server`."""
    if any(metafunc.definition.path.is_relative_to(_TESTS / each) for each in _ON_ONE_ENGINE):
        return False
    fixtures = metafunc.definition._fixtureinfo.name2fixturedefs.values()
    functions = [metafunc.function, *(each[-1].func for each in fixtures)]
    return any(
        "engine" in inspect.signature(each).parameters or _starts_a_server(each, set())
        for each in functions
        if each.__module__.startswith("tests") and each.__name__ != "engine"
    )


def _starts_a_server(function, seen: set) -> bool:
    """Follows the global names that the function uses, through the tests' own helpers."""
    function = inspect.unwrap(function)
    seen.add(function)
    for name in _names_in(function.__code__):
        value = function.__globals__.get(name)
        if inspect.isclass(value) and issubclass(value, Server):
            return True
        is_helper = inspect.isfunction(value) and value.__module__.startswith("tests")
        if is_helper and inspect.unwrap(value) not in seen and _starts_a_server(value, seen):
            return True
    return False


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)
