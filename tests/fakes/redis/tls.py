"""A certificate authority, and certificates for Redis and its client, made at test time."""

import subprocess
from pathlib import Path

from tests.fakes.redis.server import installed

_NEW = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


class Certificates:
    def __init__(self, directory, server_name="IP:127.0.0.1"):
        self.directory = folder = Path(directory)
        folder.mkdir(parents=True, exist_ok=True)
        self._make("ca", "-addext", "keyUsage=critical,keyCertSign")
        signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        self._make("server", *signed, "-addext", f"subjectAltName={server_name}")
        self._make("client", *signed)
        self.client_options = {
            "ssl_ca_certs": str(folder / "ca.crt"),
            "ssl_certfile": str(folder / "client.crt"),
            "ssl_keyfile": str(folder / "client.key"),
        }
        self.server_arguments = [
            *("--tls-ca-cert-file", folder / "ca.crt"),
            *("--tls-cert-file", folder / "server.crt", "--tls-key-file", folder / "server.key"),
            *("--tls-replication", "yes", "--tls-cluster", "yes"),
        ]

    def _make(self, name, *arguments):
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        command = [installed("openssl"), *_NEW, *files, *arguments]
        subprocess.run(command, cwd=self.directory, check=True, capture_output=True)
