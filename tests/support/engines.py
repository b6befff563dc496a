"""A fresh project on each engine, with a real PostgreSQL on a Unix socket and a real MinIO on loopback.

`python -m tests.support.engines COMMAND...` runs the command with both servers up, so that all workers share them.
Without that, each is started when a test first needs it.
"""

import contextlib
import ctypes
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

from stoker._store import Layout, Site
from tests.support.command import eventually

PASSWORD = "not-for-messages"  # of both servers
_POSTGRES, _S3 = "STOKER_TEST_POSTGRES", "STOKER_TEST_S3"
_PR_SET_PDEATHSIG = 1


def postgres_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = found[-1] if found else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


def minio_program():
    return shutil.which("minio", path=f"{sys.prefix}/minio/bin:{os.environ['PATH']}")


@contextlib.contextmanager
def _daemon(words, log, ready, stop, **options):
    """It ends with this process, however that ends."""
    prctl = ctypes.CDLL(None).prctl
    with log.open("w") as file:
        process = subprocess.Popen(
            words, stdout=file, stderr=file, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(stop)), **options
        )
    try:
        eventually(lambda: process.poll() is not None or ready in log.read_text(), f"{words[0]} to start")
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.send_signal(stop)
        process.wait()


@contextlib.contextmanager
def running_postgres(fsync=False):
    """Gives the folder of its socket."""
    programs = postgres_programs()
    with tempfile.TemporaryDirectory(prefix="stoker-pg-", dir="/tmp") as folder:
        options = {"cwd": folder, "env": {"LC_ALL": "C", "PATH": os.defpath}}
        if os.geteuid() == 0:  # it refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        initdb = [programs / "initdb", "data", "--username=stoker", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **options)
        settings = ["listen_addresses=", f"unix_socket_directories={folder}", f"fsync={fsync}", "max_connections=200"]
        words = [programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]
        with _daemon(words, Path(folder, "log"), "ready to accept connections", signal.SIGQUIT, **options):
            yield folder


@contextlib.contextmanager
def running_minio():
    """Gives its URL. With these settings it connects to nothing."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with tempfile.TemporaryDirectory(prefix="stoker-s3-") as folder:
        env = {"HOME": folder, "MINIO_ROOT_USER": "stoker", "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_CI_CD": "on"}
        env |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        words = [minio_program(), "server", "--address", address, "data"]
        with _daemon(words, Path(folder, "log"), "API: http", signal.SIGKILL, cwd=folder, env=env):
            yield f"http://{address}"


def _shared_or_own(variable, installed, running, need):
    if variable in os.environ:
        return contextlib.nullcontext(os.environ[variable])
    return running() if installed else pytest.skip(f"needs {need}, which scripts/test installs")


@pytest.fixture(scope="session")
def postgres_server():
    with _shared_or_own(_POSTGRES, postgres_programs(), running_postgres, "Debian's postgresql") as folder:
        yield folder


@pytest.fixture(scope="session")
def s3_server():
    with _shared_or_own(_S3, minio_program(), running_minio, "minio-server from conda-forge") as endpoint:
        yield endpoint


@pytest.fixture
def new_database(postgres_server):
    """Makes an empty database, and gives its URL."""
    import psycopg

    names = []

    def make():
        names.append(name := f"test_{secrets.token_hex(6)}")
        admin.execute(f"CREATE DATABASE {name}")
        return f"postgresql://stoker:{PASSWORD}@/{name}?host={quote(postgres_server)}&port=5432"

    with psycopg.connect(host=postgres_server, port=5432, user="stoker", dbname="postgres", autocommit=True) as admin:
        yield make
        for name in names:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres_url(new_database):
    return new_database()


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """An empty bucket. Neither this process nor its children can fall back on other keys or another host."""
    import boto3

    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    bucket = f"test-{secrets.token_hex(6)}"
    s3 = boto3.client("s3", endpoint_url=s3_server, aws_access_key_id="stoker", aws_secret_access_key=PASSWORD)
    with contextlib.closing(s3):
        s3.create_bucket(Bucket=bucket)
    return f"s3://stoker:{PASSWORD}@{bucket}/project?endpoint={s3_server}"


@pytest.fixture
def sqlite_site(tmp_path):
    return Site.open(Layout(tmp_path / "project"), create=True)


@pytest.fixture
def postgres_site(tmp_path, postgres_url):
    return Site.open(Layout(tmp_path / "project"), create=True, db=postgres_url)


@pytest.fixture(params=["sqlite", "postgres"])
def site(request):
    return request.getfixturevalue(f"{request.param}_site")


def main(command):
    with contextlib.ExitStack() as servers:
        if postgres_programs():
            os.environ[_POSTGRES] = servers.enter_context(running_postgres())
        if minio_program():
            os.environ[_S3] = servers.enter_context(running_minio())
        return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
