"""A real PostgreSQL server on loopback."""

import contextlib
import os
import shutil
import signal
import stat
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from testbed import binaries
from testbed.child import Child
from testbed.waiting import eventually, free_port

PASSWORD = "correct-horse"


class Postgres:
    """Can be stopped and started again, and gives each caller a database of its own."""

    def __init__(self):
        self.port = free_port()
        self._folder = folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        server = binaries.find("postgres").resolve()
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            server = _reachable_by_anyone(server, folder)
        initdb = [server.with_name("initdb"), "--no-sync", "--locale=C", "-E", "UTF8"]
        initdb += ["-D", folder / "data", "-U", "resolver", "-A", "scram-sha-256"]
        initdb += ["--pwfile", folder / "password"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, user=user, cwd=folder)
        command = [server, "-D", folder / "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        self.child = Child(command, folder / "log", user)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        self.child.start(self._answers)

    def stop(self):
        """Unlike a kill, this also ends the processes that serve connections."""
        if self.child.running:
            os.kill(self.child.pid, signal.SIGINT)
            eventually(lambda: not self.child.running, 60)
        self.child.kill()

    @contextlib.contextmanager
    def frozen(self, url):
        """Suspends the processes that serve the present connections to one database."""
        with psycopg.connect(self.url()) as connection:
            query = "SELECT pid FROM pg_stat_activity WHERE datname = %s"
            pids = [pid for (pid,) in connection.execute(query, [url.rpartition("/")[2]])]
        with contextlib.ExitStack() as stack:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
                    stack.callback(os.kill, pid, signal.SIGCONT)
            yield

    def url(self, database="postgres"):
        return f"postgresql://resolver:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Returns its URL."""
        name = f"test_{uuid.uuid4().hex[:8]}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True


def _reachable_by_anyone(server, folder):
    """Copies our own installation to the folder if the checkout is in a private one."""
    is_ours = server.is_relative_to(binaries.TOOLS.resolve())
    if not is_ours or all(each.stat().st_mode & stat.S_IXOTH for each in server.parents):
        return server
    for part in ("bin", "lib", "share"):
        shutil.copytree(server.parents[1] / part, folder / part, symlinks=True)
    return folder / "bin" / server.name
