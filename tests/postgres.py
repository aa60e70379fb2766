"""A PostgreSQL server of one's own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

PASSWORD = "not-for-messages"


def _programs():
    """Debian keeps them off the PATH."""
    found = [
        *filter(None, [shutil.which("initdb")]),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
    ]
    assert found, (
        "PostgreSQL is needed: apt-get install postgresql, or conda install -c conda-forge postgresql"
    )
    return Path(found[0]).resolve().parent


class Postgres:
    def __init__(self, durable=False):
        self._folder = Path(tempfile.mkdtemp())
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._settings = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={'on' if durable else 'off'}"
        self._run(
            "initdb",
            "-U",
            "mstack",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        self.start()

    def _run(self, program, *args):
        command = [_programs() / program, "-D", "data", *args]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-o", self._settings, "-l", "log", "start")

    def stop(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def url(self, database):
        return f"postgresql://mstack:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def database(self):
        """The URL of a new, empty one."""
        name = f"log_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self.url(name)
