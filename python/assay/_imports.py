"""Lists the code that a Python kernel's process has loaded, for the evidence to name.

validation/toolchains/loaded.cpp reads the list. Each line is a role, a space and a path.
"""

import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# This package, and what the emulator's libraries put on the path.
_ASSAY = tuple(
    os.path.join(os.path.dirname(os.path.abspath(path)), "")
    for path in (
        __file__,
        os.path.dirname(getattr(sys.modules.get("assay_device"), "__file__", "")),
    )
    if path
)
_PACKAGES = tuple(
    os.path.join(spelling, "")
    for folder in [*site.getsitepackages(), site.getusersitepackages()]
    for spelling in (folder, os.path.realpath(folder))
)
_STANDARD = tuple(
    os.path.join(spelling, "")
    for folder in [sysconfig.get_path("stdlib")]
    for spelling in (folder, os.path.realpath(folder))
)
_SYSTEM_LIBRARIES = (
    *("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"),
    *(os.path.join(os.path.realpath(sys.base_prefix), each, "") for each in ("bin", "lib")),
)


def is_users(path: str) -> bool:
    return not os.path.join(path, "").startswith(_ASSAY + _PACKAGES + _STANDARD)


def _is_users_bytecode(path: object) -> bool:
    is_bytecode = isinstance(path, str) and path.endswith(".pyc") and "__pycache__" in path
    return is_bytecode and is_users(str(path))


def _mapped_code() -> set[str]:
    rows = (line.split(None, 5) for line in Path("/proc/self/maps").read_bytes().splitlines())
    return {
        os.fsdecode(row[5]).removesuffix(" (deleted)")
        for row in rows
        if len(row) == 6 and b"x" in row[1]
    }


class Imports:
    def __init__(self) -> None:
        self._executed: set[str] = set()
        self._sought: set[str] = set()
        self._told: set[str] = set()
        self._is_watching = False
        self._has_news = True
        self._system: set[str] = set()

    def before_the_kernel(self) -> None:
        """The libraries that are loaded so far are the interpreter's and assay's."""
        self._system = _mapped_code()
        self.watch()

    def watch(self) -> None:
        """For the rest of the process, so that code which is in no `sys.modules` is seen too."""
        if not self._is_watching:
            self._is_watching = True
            sys.meta_path.insert(0, self)
            sys.addaudithook(self._hear)

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        self._has_news = True
        self._sought.add(name)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._has_news = True
            self._executed.add(getattr(arguments[0], "co_filename", ""))
        elif event == "ctypes.dlopen":
            self._has_news = True
        elif event == "open" and _is_users_bytecode(arguments[0]):
            # Python holds bytecode to its source by size and whole seconds, so it may be stale.
            raise FileNotFoundError(arguments[0])

    def report(self, log: int) -> None:
        """Writes what has not been written yet."""
        if not self._has_news:
            return
        self._has_news = False
        lines = set(self._lines()) - self._told
        self._told |= lines
        with open(log, "ab", closefd=False) as file:
            file.writelines(os.fsencode(line + "\n") for line in sorted(lines))

    def _lines(self) -> Iterator[str]:
        # An attribute's lookup would wake a lazy module.
        modules = {
            name: object.__getattribute__(module, "__dict__")
            for name, module in sys.modules.copy().items()
            if issubclass(type(module), type(sys))
        }
        libraries = _mapped_code()
        files = {each.get("__file__") for each in modules.values()} | self._executed
        for file in libraries | {each for each in files if isinstance(each, str)}:
            path = _file_behind(os.path.abspath(file))
            if path is None or path.startswith(_ASSAY):
                continue
            if path.startswith(_PACKAGES):
                yield f"package {path}"
            elif path in self._system:
                yield f"runtime {path}"
            elif file in libraries and path.startswith(_SYSTEM_LIBRARIES):
                yield f"package {path}"
            elif is_users(path):
                yield f"{'library' if file in libraries else 'module'} {path}"
        for name in self._sought | {name for name in modules if "." not in name}:
            package, _, last = name.rpartition(".")
            folders = (modules.get(package, {}).get("__path__") or []) if package else sys.path
            if name not in sys.builtin_module_names and name != "__main__":
                yield from (f"absent {each}" for each in _tried(list(folders), last))


def _file_behind(path: str) -> str | None:
    """The file itself, or the archive that holds it."""
    if os.path.isfile(path):
        return path
    holder = next(each for each in Path(path).parents if os.path.exists(each))
    return str(holder) if holder.is_file() else None


def _tried(folders: list[str], name: str) -> Iterator[str]:
    """Where a new file of the user's would be imported under that name."""
    for folder in map(os.path.abspath, folders):
        for ending in (os.path.join(name, "__init__.py"), name + ".py"):
            if os.path.exists(os.path.join(folder, ending)):
                return
            if is_users(folder) and os.path.isdir(folder):
                yield os.path.join(folder, ending)
