"""Makes archives and PGP messages, and opens them as a run does."""

import io
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.envelopes import Unwrapper


def _pairs(members):
    for name, content in members.items() if isinstance(members, dict) else members:
        yield name, content.encode() if isinstance(content, str) else content


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in _pairs(members):
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def tarred(members, **options):
    """A content may be the attributes of an entry that is no file."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", **options) as archive:
        for name, content in _pairs(members):
            info = tarfile.TarInfo(name)
            if isinstance(content, dict):
                info.type, info.linkname = content["type"], content.get("to", "")
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def unwrap(content, **keys):
    """The bytes of each payload, by member name."""
    settings = ReadSettings(**keys)
    payloads = Unwrapper(settings, settings.limits).payloads(io.BytesIO(content), "f")
    return {payload.member: payload.stream.read() for payload in payloads}


class GnuPG:
    """The real program, with a throw-away home."""

    def __enter__(self):
        self._home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.home = Path(self._home.name)
        (self.home / "gpg-agent.conf").write_text("s2k-count 65536\n")
        return self

    def __exit__(self, *_):
        subprocess.run(["gpgconf", "--homedir", self.home, "--kill", "gpg-agent"], check=False)
        self._home.cleanup()

    def command(self, *words, passphrase=""):
        options = [
            "--batch",
            "--pinentry-mode",
            "loopback",
            "--trust-model",
            "always",
            "--s2k-count",
            "65536",
        ]
        return ["gpg", "--homedir", self.home, *options, "--passphrase", passphrase, *words]

    def run(self, *words, content=None, passphrase=""):
        argv = self.command(*words, passphrase=passphrase)
        return subprocess.run(argv, input=content, capture_output=True, check=True).stdout

    def make(self, name, algorithm="future-default", passphrase=""):
        self.run(
            "--quick-generate-key",
            f"{name}@example.org",
            algorithm,
            "default",
            "never",
            passphrase=passphrase,
        )

    def secret(self, *names, passphrase=""):
        """A reference to a file with these secret keys."""
        return self._export("--export-secret-keys", names, passphrase)

    def public(self, *names):
        return self._export("--export", names, "")

    def encrypt(self, content, to="us", *options):
        content = content.encode() if isinstance(content, str) else content
        return self.run("--encrypt", "--recipient", f"<{to}@example.org>", *options, content=content)

    def _export(self, action, names, passphrase):
        path = self.home / f"{'+'.join(names)}{action}.asc"
        path.write_bytes(
            self.run("--armor", action, *(f"<{n}@example.org>" for n in names), passphrase=passphrase)
        )
        return f"secrets:{path}"
