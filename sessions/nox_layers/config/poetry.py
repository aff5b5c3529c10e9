"""Poetry's tables and lock, as standard requirements."""

import re
from pathlib import Path
from typing import Any

from nox_layers.config.reading import read_toml, table


def groups(poetry: dict[str, Any], folder: Path) -> dict[str, list[str]]:
    tables = {name: table(group, "dependencies") for name, group in table(poetry, "group").items()}
    tables["dev"] = table(poetry, "dev-dependencies") | tables.get("dev", {})
    return {name: requirements(dependencies, folder) for name, dependencies in tables.items()}


def requirements(dependencies: dict[str, Any], folder: Path) -> list[str]:
    return [
        _requirement(name, entry if isinstance(entry, dict) else {"version": entry}, folder)
        for name, value in dependencies.items()
        for entry in (value if isinstance(value, list) else [value])
        if name != "python" and not (isinstance(entry, dict) and entry.get("optional"))
    ]


def _requirement(name: str, entry: dict[str, Any], folder: Path) -> str:
    text = name + (f"[{','.join(entry['extras'])}]" if entry.get("extras") else "")
    if "git" in entry:
        reference = entry.get("rev") or entry.get("tag") or entry.get("branch")
        text += f" @ git+{entry['git']}" + (f"@{reference}" if reference else "")
    elif "path" in entry or "url" in entry:
        text += f" @ {entry.get('url') or (folder / entry['path']).resolve().as_uri()}"
    else:
        text += specifier(str(entry.get("version", "*")))
    markers = [f"({entry['markers']})"] if "markers" in entry else []
    for operator, version in re.findall(r"([<>=!~]+)([\d.*]+)", specifier(entry.get("python", "*"))):
        markers.append(f"python{'_full' if version.count('.') > 1 else ''}_version {operator} '{version}'")
    if "platform" in entry:
        markers.append(f"sys_platform == '{entry['platform']}'")
    return f"{text} ; {' and '.join(markers)}" if markers else text


def specifier(constraint: str) -> str:
    """``^1.2`` as ``>=1.2,<2``. Alternatives have no standard form, so they leave the choice to the lock."""
    if "|" in constraint:
        return ""
    parts = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*v?(\d[\w.*+!-]*)", constraint):
        if operator in ("^", "~"):
            numbers = [int(number) for number in re.split(r"[^\d.]", version)[0].strip(".").split(".")]
            first_not_zero = next((i for i, number in enumerate(numbers) if number), len(numbers) - 1)
            fixed = first_not_zero if operator == "^" else min(1, len(numbers) - 1)
            limit = ".".join(map(str, [*numbers[:fixed], numbers[fixed] + 1]))
            parts += [f">={version.removesuffix('.*')}", f"<{limit}"]
        else:
            parts.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return ",".join(parts)


def locked_versions(lock: Path) -> list[str]:
    """A constraint for each package that came from an index."""
    packages = [
        p for p in read_toml(lock).get("package", []) if table(p, "source").get("type") in (None, "legacy")
    ]
    names = [package["name"] for package in packages]
    pins = []
    for package in packages:
        pin, markers = f"{package['name']}=={package['version']}", package.get("markers")
        if names.count(package["name"]) == 1:
            pins.append(pin)
        elif markers:
            either = markers.values() if isinstance(markers, dict) else [markers]
            pins.append(f"{pin} ; {' or '.join(f'({marker})' for marker in either)}")
    return pins
