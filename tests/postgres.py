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


class PgBouncer:
    """A pooler in transaction mode, before a `Postgres`. Each transaction gets the session idle for longest."""

    def __init__(self, postgres):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        assert program, "PgBouncer is needed: apt-get install pgbouncer"
        self._postgres, folder = postgres, postgres._folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "users").write_text(f'"mstack" "{PASSWORD}"\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
            "log_connections = 0\nlog_disconnections = 0\nlog_stats = 0\n"
        )
        self._process = subprocess.Popen(
            [program, "pgbouncer.ini"], cwd=folder, user=postgres._user, stderr=subprocess.PIPE, text=True
        )
        assert any("process up" in line for line in self._process.stderr), "PgBouncer did not start"

    def before(self, url):
        """The URL of a database by way of the pooler."""
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")

    def close(self):
        self._process.kill()
        self._process.communicate()
