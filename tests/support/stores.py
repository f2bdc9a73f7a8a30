"""Private GCS and Azure emulators on the loopback address. Each has the methods of `s3.ObjectStore`."""

import base64
import json
import os
import socket
import subprocess
import urllib.request
import uuid
from urllib.parse import quote

from tests.support.s3 import SECRET, as_bytes
from tests.support.tools import EMULATORS, ROOT, free_port, once_up, program


class Emulator:
    """A server process that keeps everything in memory."""

    def __init__(self):
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def start(self, *argv, **variables):
        self._process = subprocess.Popen(
            list(map(str, argv)), env=os.environ | variables, stdout=subprocess.DEVNULL
        )
        return once_up(self, self._is_up, type(self).__name__)

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    def _is_up(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class GcsEmulator(Emulator):
    """It checks no credentials, never pages a listing and sends no `Content-Encoding`."""

    def __enter__(self):
        server = program("gcp-storage-emulator", EMULATORS)
        return self.start(
            server, "start", "--host=127.0.0.1", f"--port={self.port}", "--in-memory", "--quiet"
        )

    def options(self, endpoint=None, secret=SECRET):
        """An entry's `storage_options`. With any `token` but `anon`, gcsfs would call Google."""
        session = {"headers": {"Authorization": f"Bearer {secret}"}}
        return {"endpoint_url": endpoint or self.endpoint, "token": "anon", "session_kwargs": session}

    def new_bucket(self):
        return GcsBucket(self)

    def send(self, method, path, body=None, kind="application/octet-stream"):
        request = urllib.request.Request(self.endpoint + path, body, {"Content-Type": kind}, method=method)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


class GcsBucket:
    def __init__(self, store):
        self.store, self.name = store, f"test-{uuid.uuid4().hex}"
        self.url = f"gs://{self.name}/landing"
        store.send("POST", "/storage/v1/b", json.dumps({"name": self.name}).encode(), "application/json")

    def put(self, objects):
        for path, content in objects.items():
            name = json.dumps({"name": f"landing/{path}"})
            body = (
                f"--cut\nContent-Type: application/json\n\n{name}\n--cut\nContent-Type: text/plain\n"
                "Content-Transfer-Encoding: "
                f"base64\n\n{base64.b64encode(as_bytes(content)).decode()}\n--cut--"
            )
            upload = f"/upload/storage/v1/b/{self.name}/o?uploadType=multipart"
            self.store.send("POST", upload, body.encode(), "multipart/related; boundary=cut")

    def put_encoded(self, path, packed):
        """The tests' proxy serves it as the service would."""
        self.put({path: packed})

    def remove(self, path):
        self.store.send("DELETE", f"/storage/v1/b/{self.name}/o/{quote(f'landing/{path}', safe='')}")


class Azurite(Emulator):
    ACCOUNT = "tests"

    def __enter__(self):
        from azure.storage.blob import BlobServiceClient

        node = program("node", ROOT / ".tools/node/bin")
        server = program("azurite-blob", ROOT / ".tools/azurite/node_modules/.bin")
        self.service = BlobServiceClient.from_connection_string(self.options()["connection_string"])
        return self.start(
            *(node, server, "--blobHost", "127.0.0.1", "--blobPort", self.port, "--inMemoryPersistence"),
            *("--silent", "--disableTelemetry", "--skipApiVersionCheck"),
            AZURITE_ACCOUNTS=f"{self.ACCOUNT}:{account_key()}",
        )

    def options(self, endpoint=None, secret=SECRET, sas_token=None):
        """An entry's `storage_options`. With a connection string, adlfs looks for no other credentials."""
        credential = (
            f"SharedAccessSignature={sas_token}" if sas_token else f"AccountKey={account_key(secret)}"
        )
        address = f"BlobEndpoint={endpoint or self.endpoint}/{self.ACCOUNT}"
        return {"connection_string": f"AccountName={self.ACCOUNT};{credential};{address}"}

    def new_bucket(self):
        return AzureContainer(self)


def account_key(secret=SECRET):
    return base64.b64encode(secret.encode()).decode()


class AzureContainer:
    def __init__(self, store):
        self.store, self.name = store, f"test-{uuid.uuid4().hex}"
        self.url = f"abfs://{self.name}/landing"
        self.client = store.service.create_container(self.name)

    def put(self, objects, **properties):
        for path, content in objects.items():
            self.client.upload_blob(f"landing/{path}", as_bytes(content), overwrite=True, **properties)

    def put_encoded(self, path, packed):
        from azure.storage.blob import ContentSettings

        self.put({path: packed}, content_settings=ContentSettings(content_encoding="gzip"))

    def remove(self, path):
        self.client.delete_blob(f"landing/{path}")
