"""Prints the translation units that hold the given sources, the largest first.

Usage: translation_units.py COMPILE_COMMANDS SOURCE... It fails if a source is in none.
"""

import json
import re
import sys
from pathlib import Path


def sources_of(unit: Path) -> set[Path]:
    if not unit.name.startswith("unity_"):
        return {unit}
    return {Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())}


def main() -> None:
    wanted = {Path(name).resolve() for name in sys.argv[2:]}
    commands = json.loads(Path(sys.argv[1]).read_text())
    units = {Path(each["file"]): sources_of(Path(each["file"])) & wanted for each in commands}
    if missing := wanted.difference(*units.values()):
        sys.exit(f"no target compiles {', '.join(map(str, sorted(missing)))}")
    sizes = {
        unit: sum(each.stat().st_size for each in held) for unit, held in units.items() if held
    }
    print(*sorted(sizes, key=sizes.__getitem__, reverse=True), sep="\n")


if __name__ == "__main__":
    main()
