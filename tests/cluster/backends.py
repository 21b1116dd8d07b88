"""PostgreSQL and an S3 server on loopback, started from the programs on PATH."""

import json
import os
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
import psutil
import psycopg

from tests.servers import free_port, wait_until

PROGRAMS = ("initdb", "postgres", "weed")
# PostgreSQL refuses to run as root.
AS_USER = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}


class Postgres:
    def __init__(self, folder, log):
        self.folder, self.log, self.port, self.process = folder, log, free_port(), None

    def url(self, database="postgres"):
        return f"postgresql://mdp@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        return psycopg.connect(self.url(database), autocommit=True, connect_timeout=10)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return name

    def start(self):
        command = ["postgres", "-D", self.folder, "-p", str(self.port), "-h", "127.0.0.1"]
        command += ["-c", "unix_socket_directories=", "-c", "fsync=off"]
        self.process = subprocess.Popen(command, stdout=self.log, stderr=self.log, **AS_USER)
        wait_until(self._answers, seconds=120)

    def stop(self):
        """Without a checkpoint or a goodbye, like a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    @contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def _answers(self):
        assert self.process.poll() is None, "PostgreSQL did not start"
        with suppress(psycopg.OperationalError), self.connect():
            return True
        return False


@contextmanager
def running_postgres(log_path):
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory() as parent, log_path.open("ab") as log:
        Path(parent).chmod(0o777)
        server = Postgres(f"{parent}/data", log)
        create = ["initdb", "-D", server.folder, "-U", "mdp", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(create, stdout=log, stderr=log, check=True, **AS_USER)
        server.start()
        try:
            yield server
        finally:
            server.stop()


class S3:
    def __init__(self, port, process):
        self.process = psutil.Process(process.pid)
        self.variables = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.system = fsspec.filesystem(
            "s3",
            key="test",
            secret="test-secret",
            endpoint_url=self.variables["AWS_ENDPOINT_URL"],
            client_kwargs={"region_name": "us-east-1"},
            use_listings_cache=False,
        )

    def takes_files(self):
        with suppress(Exception):
            self.system.makedirs("mdp", exist_ok=True)
            self.system.pipe_file("mdp/probe", bytes(2**16))
            return True
        return False


@contextmanager
def running_s3(folder):
    identity = {
        "name": "test",
        "credentials": [{"accessKey": "test", "secretKey": "test-secret"}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{server}.port{kind}"
        for server in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, _distinct_ports(len(names)), strict=True))
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"]
    command += ["-volume.max=16", "-volume.minFreeSpace=0", "-s3", "-s3.port.iceberg=0"]
    command += [f"-s3.config={folder / 's3.json'}"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (folder / "weed.log").open("ab") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        yield S3(ports["s3.port"], process)
    finally:
        process.kill()
        process.wait()


def _distinct_ports(count):
    ports = set()
    while len(ports) < count:
        ports.add(free_port())
    return ports
