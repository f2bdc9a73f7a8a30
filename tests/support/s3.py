"""A private SeaweedFS on the loopback address. Import the fixtures `object_store` and `bucket`."""

import json
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.tools import CONDA, free_port, once_up, program

KEY, SECRET = "test-access-key", "s3cret-key"
"""No output may hold the secret."""


class ObjectStore:
    def __init__(self):
        self.weed = program("weed", CONDA)
        self.home = Path(tempfile.mkdtemp(prefix="filedge-s3-"))
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        ports = set()
        while len(ports) < len(names):
            ports.add(free_port())
        self.ports = dict(zip(names, ports, strict=True))
        self.port = self.ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        import s3fs

        user = {
            "name": "test",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        (self.home / "s3.json").write_text(json.dumps({"identities": [user]}))
        settings = self.ports | {
            "dir": self.home,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 1000,
            "filer.localSocket": self.home / "filer.sock",
            "s3": "true",
            "s3.config": self.home / "s3.json",
            "s3.localSocket": self.home / "s3.sock",
            "s3.port.iceberg": 0,
        }
        argv = [self.weed, "server", *(f"-{name}={value}" for name, value in settings.items())]
        with (self.home / "log").open("w") as log:
            self._process = subprocess.Popen(argv, cwd=self.home, stdout=log, stderr=log)
        self.files = s3fs.S3FileSystem(**self.options(), use_listings_cache=False)
        return once_up(self, self._is_up, "SeaweedFS")

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.home)
        for part in ("master", "volume", "filer", "s3"):  # No setting moves these.
            Path(f"/tmp/seaweedfs-{part}-grpc-{self.ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)

    def options(self, endpoint=None, secret=SECRET):
        """An entry's `storage_options`."""
        return {"endpoint_url": endpoint or self.endpoint, "key": KEY, "secret": secret}

    def new_bucket(self):
        return Bucket(self)

    def _is_up(self):
        log = (self.home / "log").read_text()
        assert self._process.poll() is None, log
        return "Start Seaweed S3 API Server" in log


class Bucket:
    """A new bucket. `settings` points an entry at its prefix `landing`."""

    def __init__(self, store):
        self.store = store
        self.name = f"test-{uuid.uuid4().hex}"
        self.url = f"s3://{self.name}/landing"
        self.settings = {"dir": self.url, "storage_options": store.options()}
        store.files.mkdir(self.name)

    def put(self, objects):
        """Write text, bytes or JSON, by path below the prefix."""
        self.store.files.pipe({f"{self.url}/{path}": as_bytes(content) for path, content in objects.items()})

    def put_encoded(self, path, packed):
        """Write an object with `Content-Encoding: gzip`."""
        self.store.files.pipe_file(f"{self.url}/{path}", packed, ContentEncoding="gzip")

    def upload(self, folder):
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        self.put({path.relative_to(folder).as_posix(): path.read_bytes() for path in files})

    def remove(self, path):
        self.store.files.rm_file(f"{self.url}/{path}")


def as_bytes(content):
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    return content.encode() if isinstance(content, str) else content


@pytest.fixture(scope="session")
def object_store():
    with ObjectStore() as store:
        yield store


@pytest.fixture
def bucket(object_store):
    return Bucket(object_store)
