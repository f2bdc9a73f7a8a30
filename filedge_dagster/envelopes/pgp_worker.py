"""The program that decrypts PGP messages for `pgp.py`. It imports nothing of this package, to start quickly.

Its standard input is a socket. It reads the keys from it as a line of JSON, and answers with a line. Each
job is then a line with two pipes attached, for the message and its clear text, and gets a line in answer.
"""

import json
import os
import socket
from typing import Any

import pysequoia
from pysequoia.packet import PacketPile, Tag

POLICY = pysequoia.Policy.from_sequoia_config_file(os.path.join(os.path.dirname(__file__), "pgp_policy.toml"))


def decryptors(key: bytes, passphrase: str | None) -> list[Any]:
    """Returns a decryptor for each secret key that can be unlocked. The library takes only a key's first."""
    found = []
    for secret in pysequoia.Tsk.split_bytes(key, POLICY):
        packets = list(PacketPile.from_bytes(bytes(secret)))
        starts = [
            at for at, packet in enumerate(packets) if packet.tag in (Tag.SecretSubkey, Tag.PublicSubkey)
        ]
        primary = packets[: starts[0]] if starts else packets
        subkeys = [packets[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]
        for parts in [*(primary + subkey for subkey in reversed(subkeys)), primary]:
            for password in dict.fromkeys([passphrase, None]):
                try:
                    found.append(pysequoia.Tsk.from_packets(parts, POLICY).decryptor(password))
                    break
                except RuntimeError:
                    continue
    return found


def main() -> None:
    channel = socket.socket(fileno=0)

    def answer(**fields: object) -> None:
        channel.sendall(json.dumps(fields).encode() + b"\n")

    given = json.loads(channel.makefile("rb").readline())
    passphrase, keys, signers = given["passphrase"], [None], []
    setting = "key"
    try:
        if given["key"] and not (keys := decryptors(bytes.fromhex(given["key"]), passphrase)):
            return answer(unusable=setting)
        setting = "signer"
        if given["signer"] and not (
            signers := pysequoia.Cert.split_bytes(bytes.fromhex(given["signer"]), POLICY)
        ):
            return answer(unusable=setting)
    except RuntimeError:
        return answer(unusable=setting)
    answer(keys=len(keys))
    while True:
        line, pipes, _, _ = socket.recv_fds(channel, 1024, 2)
        if not line:
            return None
        job = json.loads(line)
        try:
            result = pysequoia.decrypt_file(
                input=f"/dev/fd/{pipes[0]}",
                output=f"/dev/fd/{pipes[1]}",
                decryptor=keys[job["key"]],
                store=(lambda _: signers) if job["verify"] else None,
                passwords=[passphrase or ""],
                policy=POLICY,
            )
            outcome = "signed" if result.valid_sigs else "unsigned"
        except (RuntimeError, OSError) as error:
            outcome = "no_key" if "No key to decrypt" in str(error) else "failed"
        except BaseException as error:
            if type(error).__name__ != "PanicException":
                raise
            # The library panics at some cut messages, and that leaves its decryptor unusable.
            keys, outcome = decryptors(bytes.fromhex(given["key"]), passphrase) or [None], "failed"
        for pipe in pipes:
            os.close(pipe)
        answer(outcome=outcome)


if __name__ == "__main__":
    main()
