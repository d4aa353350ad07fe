"""A real site in a scratch folder, for end-to-end tests, the fault run and the benchmarks."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
import psutil

Found = TypeVar("Found")
ROOT = Path(__file__).resolve().parent.parent
ETIDE = str(Path(sys.executable).with_name("etide"))
POSTGRES_FOLDERS = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(find: Callable[[], Found | None], seconds: float = 90, pause: float = 0.1) -> Found:
    deadline = time.monotonic() + seconds
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still false after {seconds} s: {find}")
        time.sleep(pause)
    return found


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Stack:
    """Named processes that share an environment and a log, and all end with the `with` block."""

    def __init__(self, **settings: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="etide-stack-"))
        self.folder.chmod(0o755)  # PostgreSQL may run as another user
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data_dir = self.folder / "data"
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL", "DJANGO_SETTINGS_MODULE")
        }
        self.environment = inherited | {
            "ETIDE_DATA_DIR": str(self.data_dir),
            "XDG_CONFIG_HOME": str(self.folder / "config"),
            "C_FORCE_ROOT": "1",
            **settings,
        }
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._recipes: dict[str, tuple[list[str], dict[str, Any]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind:
            print(self.log()[-8000:], file=sys.stderr)
        for name in reversed(self.processes):
            self.stop(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, name: str, *command: str, **options: Any) -> None:
        """With no command, start it again as it was."""
        if command:
            self._recipes[name] = list(command), options
        arguments, options = self._recipes[name]
        options = {"env": self.environment, "cwd": self.folder, **options}
        with (self.folder / "log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                arguments,
                **options,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self, name: str) -> None:
        """SIGKILL it and all that it started. PostgreSQL gets its own immediate shutdown."""
        process = self.processes[name]
        with suppress(psutil.NoSuchProcess):
            family = [psutil.Process(process.pid), *self.descendants(name)]
            if name == "postgres":
                process.send_signal(signal.SIGQUIT)
                process.wait()
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()

    def descendants(self, name: str) -> list[psutil.Process]:
        return psutil.Process(self.processes[name].pid).children(recursive=True)

    def part(self, part: str) -> psutil.Process | None:
        """The main process of one of `etide serve`'s parts."""
        for child in psutil.Process(self.processes["serve"].pid).children():
            with suppress(psutil.Error):
                if part in child.cmdline():
                    return child
        return None

    def suspend(self, part: str) -> psutil.Process:
        """Never while it has SQLite's write lock, which would block every other part."""
        process = wait_for(lambda: self.part(part))
        with closing(sqlite3.connect(self.data_dir / "db.sqlite3", timeout=30)) as database:
            database.execute("BEGIN IMMEDIATE")
            process.suspend()
            wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        return process

    def web_megabytes(self, field: str = "VmRSS") -> list[float]:
        """For each web process. VmHWM is its peak."""
        children = wait_for(lambda: self.part("web")).children()
        return [self.megabytes(child, field) for child in children]

    @staticmethod
    def megabytes(process: psutil.Process, field: str) -> float:
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    def log(self) -> str:
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def first_password(self) -> str:
        """The admin's, which a new site prints once."""
        return re.findall(r"admin / (\S+)", self.log())[0]

    def healthy(self) -> bool:
        with suppress(httpx.HTTPError):
            return httpx.get(f"{self.url}/healthz", trust_env=False).is_success
        return False

    def serve(self, *options: str, etide: str = ETIDE) -> None:
        self.start("serve", etide, "serve", "--port", str(self.port), *options)
        wait_for(lambda: self.processes["serve"].poll() is not None or self.healthy(), 180)
        if not self.healthy():
            raise RuntimeError(self.log())

    def etide(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        defaults: dict[str, Any] = {"env": self.environment, "cwd": self.folder, "timeout": 600}
        command = [ETIDE, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **defaults | options)

    def seed(self, function: str, **arguments: Any) -> Any:
        """Call a function of benchmarks/seeds.py on this site's database."""
        code = (
            "import json; from benchmarks import seeds; "
            f"print(json.dumps(seeds.{function}(**{arguments!r})))"
        )
        with_path = self.environment | {"PYTHONPATH": str(ROOT)}
        done = self.etide("manage", "shell", "--no-imports", "-c", code, env=with_path)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return json.loads(done.stdout.splitlines()[-1])

    def add_redis(self) -> None:
        port = free_port()
        self.start(
            "redis", "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""
        )
        wait_for(lambda: listening(port))
        self.environment["REDIS_URL"] = f"redis://127.0.0.1:{port}/0"

    def add_postgres(self) -> None:
        initdb = shutil.which(
            "initdb", path=os.pathsep.join([*map(str, POSTGRES_FOLDERS), os.environ["PATH"]])
        )
        programs, data, port = (
            Path(initdb or "initdb").parent,
            self.folder / "postgres",
            free_port(),
        )
        data.mkdir()
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(data, user)
        create = [f"{programs}/initdb", f"--pgdata={data}", "--username=etide", "--auth=trust"]
        create += ["--encoding=UTF8", "--no-sync"]
        subprocess.run(create, user=user, cwd=data, check=True, capture_output=True)
        options = ["-D", str(data), "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        self.start("postgres", str(programs / "postgres"), *options, user=user)
        ready = [f"{programs}/pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "etide"]
        wait_for(lambda: subprocess.run(ready).returncode == 0)
        self.environment["DATABASE_URL"] = f"postgres://etide@127.0.0.1:{port}/postgres"

    def add_s3(self) -> None:
        port = free_port()
        self.start("s3", sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port))
        wait_for(lambda: listening(port))
        httpx.put(f"http://127.0.0.1:{port}/etide", trust_env=False).raise_for_status()
        self.environment |= {
            "ETIDE_S3_BUCKET": "etide",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
