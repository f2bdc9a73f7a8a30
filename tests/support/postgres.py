"""A private Postgres server, and a pooler for it, on the loopback address."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.tools import free_port, once_up, program


class Postgres:
    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.bin = Path(program("initdb", *debian, *os.get_exec_path())).parent
        self.port = free_port()
        self.home = Path(tempfile.mkdtemp(prefix="filedge-postgres-"))
        self.user = "postgres" if os.geteuid() == 0 else None  # Postgres refuses to run as root.
        if self.user:
            shutil.chown(self.home, self.user)
        self._call("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.home)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.home} -c wal_level=logical"
        self._call("pg_ctl", "start", "--wait", "--log", self.home / "log", "--options", options)

    def stop(self):
        """Stop as a crash would, with no checkpoint."""
        if (self.home / "data/postmaster.pid").exists():
            self._call("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database="postgres"):
        return f"postgresql://postgres:s3cret-word@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return self.url(name)

    def _call(self, name, *args):
        argv = [self.bin / name, "-D", self.home / "data", *args]
        subprocess.run(argv, check=True, user=self.user, cwd=self.home, stdout=subprocess.DEVNULL)


class PgBouncer:
    """A pooler in transaction mode. It hands each transaction the server connection that idled longest."""

    def __init__(self, postgres):
        self.binary = program("pgbouncer", *os.get_exec_path(), "/usr/sbin")
        self.postgres = postgres
        self.port = free_port()

    def __enter__(self):
        home = self.postgres.home
        settings = home / f"pgbouncer-{self.port}.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        self._process = subprocess.Popen(
            [self.binary, "--quiet", settings], user=self.postgres.user, cwd=home
        )
        return once_up(self, self._is_up, "PgBouncer")

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    def in_front_of(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")

    def _is_up(self):
        assert self._process.poll() is None, "PgBouncer has stopped"
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0
