import pytest

from tests.deploy.chart import Release


@pytest.fixture
def release(plane, namespace, tmp_path):
    """Not installed yet. Its namespace admits only pods that meet the restricted standard."""
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    plane.api.patch("v1", "Namespace", None, namespace, {"metadata": {"labels": labels}})
    release = Release(plane, namespace, tmp_path)
    yield release
    release.uninstall()
