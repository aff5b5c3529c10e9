"""All that differs between Linux, macOS and Windows. This module has the facts, and imports at once."""

import os
import sys

_WINDOWS = sys.platform == "win32"

#: As a layer's ``platforms`` spells them, by Python's name. Any other counts as "linux".
NAMES = {"win32": "windows", "darwin": "macos"}
NAME = NAMES.get(sys.platform, "linux")

if sys.platform == "win32":
    IS_ROOT = False
    #: ``uid:gid``, as a container takes it.
    USER: str | None = None
    DESCRIPTION: str = sys.platform
else:
    IS_ROOT = os.geteuid() == 0
    USER: str | None = f"{os.getuid()}:{os.getgid()}"
    DESCRIPTION: str = f"{sys.platform} {os.uname().machine}"

#: macOS's own libraries start threads, which a fork loses.
FORKS_SAFELY = sys.platform == "linux"
HAS_SIGNALS = HAS_SYMLINKS = HAS_SHELL_SCRIPTS = HAS_UNIX_SOCKETS = HAS_POSIX_PATHS = not _WINDOWS
HAS_TIME_ZONES = not _WINDOWS
#: ``files.locked`` then needs no library.
HAS_FLOCK = not _WINDOWS
USES_X = NAME == "linux"
#: The tests of ``os.path`` that do not go through ``os.stat``.
NATIVE_PATH_TESTS = ("exists", "lexists", "isfile", "isdir") if _WINDOWS else ()
#: The field of a file's status that moves with every change. On Windows ``st_ctime`` is its creation.
CHANGE_TIME = "st_mtime_ns" if _WINDOWS else "st_ctime_ns"

HOME_VARIABLE = "USERPROFILE" if _WINDOWS else "HOME"
#: They must follow a moved home or temporary folder, even when they were unset.
PROFILE_VARIABLES = ("USERPROFILE", "HOMEDRIVE", "HOMEPATH", "TEMP", "TMP") if _WINDOWS else ()
HOSTS_FILE = r"C:\Windows\System32\drivers\etc\hosts" if _WINDOWS else "/etc/hosts"
VENV_PYTHON = "Scripts/python.exe" if _WINDOWS else "bin/python"
VENV_PACKAGES = "Lib/site-packages" if _WINDOWS else "lib/*/site-packages"
DOCKER_HOST = "npipe:////./pipe/docker_engine" if _WINDOWS else "unix:///var/run/docker.sock"
#: Which of these a libpq looks in was fixed when it was built.
LIBPQ_HOSTS = ["localhost"] if _WINDOWS else ["/var/run/postgresql", "/tmp"]
#: PostgreSQL's kind. Files lie in the data folder, where the sweep finds what a killed server leaves.
SHARED_MEMORY = "windows" if _WINDOWS else "mmap"
LOCALE = {"linux": "C.UTF-8", "darwin": "en_US.UTF-8"}.get(sys.platform, "C")
