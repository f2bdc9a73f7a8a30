"""A private Postgres server on the loopback address."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.tools import free_port, program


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
