"""A private Redis on the loopback address."""

import subprocess

from tests.support.tools import free_port, once_up, program


class RedisServer:
    """Keeps nothing on disk but its log, which is `redis.log` in `home`."""

    def __init__(self, home):
        self.binary = program("redis-server")
        self.home = home
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        argv = [self.binary, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        with (self.home / "redis.log").open("w") as log:
            self._process = subprocess.Popen(argv, cwd=self.home, stdout=log, stderr=log)
        return once_up(self, self._is_up, "Redis")

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    def _is_up(self):
        log = (self.home / "redis.log").read_text()
        assert self._process.poll() is None, log
        return "Ready to accept connections" in log
