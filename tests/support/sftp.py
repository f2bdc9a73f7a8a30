"""A private SFTP server on the loopback address, in a thread. It has the methods of `s3.ObjectStore`."""

import asyncio
import os
import shutil
import tempfile
import threading
import uuid
from pathlib import Path

import asyncssh

from tests.support.s3 import SECRET, as_bytes


class SftpServer:
    def __enter__(self):
        self.home = Path(tempfile.mkdtemp(prefix="filedge-sftp-")).resolve()
        self.connections = []
        self.watch = lambda path: None
        """Is told each path that is listed or opened.

        It may return an HTTP status that stands for a fault.
        """
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        key = asyncssh.generate_private_key("ssh-ed25519")
        self._listener = asyncio.run_coroutine_threadsafe(self._listen(key), self._loop).result()
        self.port = self._listener.get_port()
        self.known_hosts = self.home / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {key.export_public_key().decode()}")
        return self

    def __exit__(self, *error):
        self.hang_up()
        self._loop.call_soon_threadsafe(self._listener.close)
        self._loop.call_soon_threadsafe(self._loop.stop)
        shutil.rmtree(self.home)

    def options(self, endpoint=None, secret=SECRET):
        """An entry's `storage_options`. They keep the client from this user's keys, agent and config."""
        port = int(endpoint.rpartition(":")[2]) if endpoint else self.port
        alone = {"client_keys": None, "agent_path": None, "config": None, "gss_host": None}
        return {"port": port, "password": secret, "known_hosts": str(self.known_hosts), **alone}

    def new_bucket(self):
        return SftpFolder(self)

    def hang_up(self):
        async def close():
            for connection in self.connections:
                connection.close()
                await connection.wait_closed()

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()

    async def _listen(self, key):
        server = self

        class Login(asyncssh.SSHServer):
            def connection_made(self, connection):
                server.connections.append(connection)

            def password_auth_supported(self):
                return True

            def validate_password(self, username, password):
                return (username, password) == ("sender", SECRET)

        class Files(asyncssh.SFTPServer):
            def open(self, path, *arguments):
                self.check(os.fsdecode(path))
                return super().open(path, *arguments)

            def scandir(self, path):
                self.check("?prefix=landing/")
                return super().scandir(path)

            def check(self, path):
                if (status := server.watch(path)) in (401, 403):
                    raise asyncssh.SFTPPermissionDenied("Permission denied")
                if status:
                    self.connection.abort()
                    raise asyncssh.SFTPConnectionLost("Connection lost")

        return await asyncssh.listen(
            "127.0.0.1", 0, server_factory=Login, server_host_keys=[key], sftp_factory=Files, gss_host=None
        )


class SftpFolder:
    def __init__(self, store):
        self.store, self.path = store, store.home / uuid.uuid4().hex / "landing"
        self.url = f"sftp://sender@127.0.0.1{self.path}"
        self.path.mkdir(parents=True)

    def put(self, objects):
        for path, content in objects.items():
            (self.path / path).parent.mkdir(parents=True, exist_ok=True)
            (self.path / path).write_bytes(as_bytes(content))

    def remove(self, path):
        (self.path / path).unlink()
