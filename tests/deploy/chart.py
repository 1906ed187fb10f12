"""Drives real helm, and stands in for the kubelet that the test cluster lacks."""

import base64
import json
import subprocess
from pathlib import Path

import yaml

from testbed.binaries import require
from testbed.server import Server, environment
from testbed.waiting import eventually, free_port

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy" / "workload-resolver"
NAME = "resolver"


def helm(*arguments, values=None, env=None):
    command = [require("helm"), *arguments, *(["--values", "-"] if values else [])]
    return subprocess.run(
        command, input=json.dumps(values), text=True, capture_output=True, env=environment(env)
    )


def render(*arguments, **values):
    """The chart's objects, in a list for each kind."""
    done = helm("template", NAME, CHART, *arguments, values=values)
    assert done.returncode == 0, done.stderr
    objects = {}
    for each in filter(None, yaml.safe_load_all(done.stdout)):
        objects.setdefault(each["kind"], []).append(each)
    return objects


def refusal(*arguments, **values):
    done = helm("template", NAME, CHART, *arguments, values=values)
    assert done.returncode != 0
    return done.stderr


class Release:
    def __init__(self, plane, namespace, folder):
        self.namespace = namespace
        self.account = f"system:serviceaccount:{namespace}:{NAME}"
        self.env = {"KUBECONFIG": str(plane.kubeconfig(namespace=namespace))}
        self.env["KUBECACHEDIR"] = str(folder / "cache")
        self.addresses = {}
        """Of the last `serve`, by option."""
        self._plane = plane
        self._folder = folder

    def apply(self, **values):
        """Installs or upgrades, and returns the notes."""
        values = {"shutdownDelaySeconds": 0} | values
        done = helm("upgrade", "--install", NAME, CHART, values=values, env=self.env)
        assert done.returncode == 0, done.stderr
        assert "would violate PodSecurity" not in done.stderr
        return done.stdout.partition("NOTES:")[2]

    def uninstall(self):
        done = helm("uninstall", NAME, "--ignore-not-found", env=self.env)
        assert done.returncode == 0, done.stderr

    def get(self, api_version, kind, suffix=""):
        return self._plane.api.get(api_version, kind, self.namespace, NAME + suffix)

    @property
    def pod(self):
        return self.get("apps/v1", "Deployment")["spec"]["template"]

    def secret(self, suffix):
        return self._secret(NAME + suffix)

    def may(self, verb, resource, *, group="", namespace=""):
        attributes = {"verb": verb, "resource": resource, "group": group, "namespace": namespace}
        review = {"spec": {"user": self.account, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return json.loads(self._plane.api.request("POST", path, review))["status"]["allowed"]

    def serve(self):
        """Runs the pod's own arguments on loopback, with its mounts and its account's token."""
        spec = self.pod["spec"]
        (container,) = spec["containers"]
        command, *arguments = container["args"]
        assert command == "serve"
        volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
        for mount in container.get("volumeMounts", ()):
            volume = volumes[mount["name"]]
            if (content := self._content(volume)) or "persistentVolumeClaim" in volume:
                folder, path = self._write(mount["name"], content), mount["mountPath"]
                arguments = [each.replace(f"={path}", f"={folder}") for each in arguments]
        self.addresses.clear()
        for index, argument in enumerate(arguments):
            if (option := argument.partition("=")[0]).endswith("-listen"):
                self.addresses[option] = f"127.0.0.1:{free_port()}"
                arguments[index] = f"{option}={self.addresses[option]}"
        # Authorization reads a cache.
        watched = [each.partition("=")[2] for each in arguments if each.startswith("--namespace=")]
        eventually(lambda: all(self.may("list", "pods", namespace=n) for n in watched or [""]))
        token = self._plane.api.service_account_token(self.namespace, spec["serviceAccountName"])
        env = {each["name"]: self._value(each) for each in container.get("env", ())}
        env["KUBECONFIG"] = str(self._plane.kubeconfig(token=token))
        return Server(*arguments, env=env)

    def _value(self, variable):
        source = variable["valueFrom"]["secretKeyRef"]
        return self._secret(source["name"])[source["key"]].decode()

    def _write(self, name, files):
        folder = self._folder / name
        folder.mkdir(exist_ok=True)
        for file, content in files.items():
            (folder / file).write_bytes(content)
        return folder

    def _secret(self, name):
        data = self._plane.api.get("v1", "Secret", self.namespace, name)["data"]
        return {key: base64.b64decode(value) for key, value in data.items()}

    def _content(self, volume):
        if "secret" in volume:
            return self._secret(volume["secret"]["secretName"])
        if "configMap" in volume:
            name = volume["configMap"]["name"]
            data = self._plane.api.get("v1", "ConfigMap", self.namespace, name)["data"]
            return {key: value.encode() for key, value in data.items()}
        return {}
