"""A PostgreSQL server of our own, in a scratch folder."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

from nox_layers import system
from nox_layers.errors import UserError
from nox_layers.services.lifecycle import Service, ServiceError, free_port
from nox_layers.services.postgres import programs
from nox_layers.services.postgres.address import Address
from nox_layers.services.postgres.client import LONGEST_SOCKET, Spec
from nox_layers.services.scratch import Scratch
from nox_layers.system.processes import unprivileged_user
from nox_layers.system.signals import QUIT

#: For a server whose data nobody will miss.
THROWAWAY = {
    "fsync": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "max_prepared_transactions": "20",
    "max_locks_per_transaction": "256",
    "timezone": "UTC",
}
_SETTINGS = THROWAWAY | {
    "listen_addresses": "127.0.0.1",
    # Emptying a table looks at every buffer.
    "shared_buffers": "32MB",
    "wal_init_zero": "off",
    "min_wal_size": "2MB",
    "max_wal_size": "64MB",
    "checkpoint_completion_target": "0",
    "checkpoint_warning": "0",
    "log_checkpoints": "off",
    "dynamic_shared_memory_type": system.SHARED_MEMORY,
}
_LONGEST_SOCKET_FOLDER = LONGEST_SOCKET - len("/.s.PGSQL.65535")
_PORT_TRIES = 5
_START_TIMEOUT = 120


class Server:
    def __init__(self, spec: Spec, name: str) -> None:
        self._spec, self._log = spec, Path(spec.logs, f"postgres-{name}.log")
        self._programs = Path(spec.programs or "")
        self._stack = ExitStack()
        self._scratch = self._stack.enter_context(Scratch("pg"))
        self._user = unprivileged_user("PostgreSQL")
        self._home = self._scratch.path / "home"
        self._home.mkdir(mode=0o700)
        self._hand_over(self._home)
        if self._user:
            self._scratch.path.chmod(0o711)
        self.data = self._home / "data"

    def initialise(self, password: str) -> None:
        spec, version = self._spec, self._version()
        secret = self._home / "password"
        # 13 reads only the first 100 characters.
        secret.write_text(_verifier(password) if version > 13 else password, encoding="utf-8")
        self._hand_over(secret)
        is_unicode = spec.encoding.upper().replace("-", "") == "UTF8"
        options = {
            "pgdata": self.data,
            "username": spec.user,
            "pwfile": secret,
            "encoding": spec.encoding,
            "locale": spec.locale or (system.LOCALE if is_unicode else "C"),
            "lc-messages": "C",
            "auth-local": "trust",
            "auth-host": "password",
            "wal-segsize": 1,
        }
        arguments = [f"--{option}={value}" for option, value in options.items()]
        settings = _SETTINGS
        if version >= 18:  # Its new defaults cost time and processes, and guard nothing here.
            arguments.append("--no-data-checksums")
            settings = settings | {"io_method": "sync"}
        self._run("initdb", "--no-sync", *arguments).finish(_START_TIMEOUT)
        with (self.data / "postgresql.conf").open("a", encoding="utf-8") as file:
            for name, value in (settings | spec.settings).items():
                quoted = value.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n")
                file.write(f"{name} = '{quoted}'\n")

    def _version(self) -> int:
        asked = self._run("initdb", "--version")
        asked.finish(_START_TIMEOUT)
        version = int(re.findall(r"\) (\d+)", asked.tail())[0])
        if version < programs.OLDEST:
            raise UserError(
                f"{self._programs} has PostgreSQL {version}: set {programs.VARIABLE} to the programs of "
                f"{programs.OLDEST} or newer"
            )
        return version

    def copy_from(self, cluster: Path, part: str = ".", *, but: str | None = None) -> None:
        """Copy ``part`` of a cluster, leaving the folder ``but`` empty."""
        for folder, _, files in os.walk(cluster / part):
            target = self.data / Path(folder).relative_to(cluster)
            target.mkdir(mode=0o700, exist_ok=True)
            self._hand_over(target)
            for file in [] if but and target == self.data / but else files:
                self._hand_over(shutil.copyfile(f"{folder}/{file}", f"{target}/{file}"))

    def start(self, password: str) -> Address:
        folder = str(self._home)
        usable = system.HAS_UNIX_SOCKETS and len(os.fsencode(folder)) <= _LONGEST_SOCKET_FOLDER
        socket, tries = folder if usable else "", _PORT_TRIES
        while True:
            port = free_port()
            sockets = f'"{socket}"' if socket else ""
            self._service = self._run("postgres", "-D", str(self.data), "-p", str(port), "-k", sockets)
            try:
                self._service.ready(self._is_ready, _START_TIMEOUT)
                break
            except ServiceError as error:
                tries -= 1
                if not tries or "could not bind" not in str(error):
                    raise
        libpq = {"PGSSLMODE": "disable", "PGGSSENCMODE": "disable"}
        return Address("127.0.0.1", port, self._spec.user, password, self._spec.database, {}, libpq, socket)

    def _is_ready(self) -> bool:
        """Asks our own process's file, so a stranger on the port cannot answer for it."""
        return (self.data / "postmaster.pid").read_bytes().split()[-1:] == [b"ready"]

    def shut_down(self) -> None:
        """Stop with everything written out, so that the folder can be copied."""
        self._run("pg_ctl", "stop", "--no-wait", "--silent", "-m", "fast", "-D", str(self.data)).finish(60)
        self._service.finish(_START_TIMEOUT)

    def _run(self, program: str, *arguments: str) -> Service:
        env = {k: v for k, v in os.environ.items() if not k.startswith(("LC_", "LANG", "PG"))}
        try:
            service = Service(
                program,
                [str(self._programs / program), *arguments],
                env=env,
                cwd=self._home,
                log=self._log,
                scratch=self._scratch,
                stop_signal=QUIT,
                **self._user,
            )
        except UserError as error:
            if not self._user:
                raise
            raise UserError(
                f"{error}. PostgreSQL refuses to run as root, and the user nobody cannot reach "
                f"{self._programs}: run as another user, or set {programs.VARIABLE} to a copy "
                "that all may read"
            ) from None
        return self._stack.enter_context(service)

    def _hand_over(self, path: Path | str) -> None:
        if self._user:
            shutil.chown(path, self._user["user"], self._user["group"])

    def close(self) -> None:
        self._stack.close()


def _verifier(password: str) -> str:
    """A SCRAM secret of one round. The usual 4096 would double the time to connect."""
    import base64
    import hashlib
    import hmac

    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = [
        base64.b64encode(part).decode()
        for part in (salt, stored, hmac.digest(salted, b"Server Key", "sha256"))
    ]
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)
