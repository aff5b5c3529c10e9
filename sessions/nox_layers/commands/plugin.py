"""nox-layers plugin new, and nox-layers plugin validate."""

import argparse
import re
import shlex
import unicodedata
from pathlib import Path

from nox_layers.errors import UserError, nearest
from nox_layers.fakes.host import manifest
from nox_layers.protocol import fill

_TEMPLATES = Path(manifest.__file__).with_name("templates")


def main(args: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="nox-layers plugin", description="Scaffold or validate a plugin.")
    commands = parser.add_subparsers(dest="command", required=True)
    new = commands.add_parser("new", help="write a plugin with a passing test")
    new.add_argument("folder", nargs="?", type=Path, help="a new or empty folder; by default TEMPLATE-plugin")
    new.add_argument("--template", default="blank", help=f"{', '.join(_built_in())}, or a folder of your own")
    validate = commands.add_parser("validate", help="check a manifest and the files that it declares")
    validate.add_argument("folders", nargs="*", type=Path, default=[Path()], metavar="folder")
    validate.add_argument("--permissions", default="", metavar="A,B", help="the host's other permissions")
    options = parser.parse_args(args)
    if options.command == "new":
        _scaffold(options.template, options.folder)
        return 0
    known = {*manifest.PERMISSIONS, *options.permissions.replace(",", " ").split()}
    problems = []
    for folder in options.folders:
        try:
            print(f"{manifest.read(folder, known)[1]['id']} is valid")
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise UserError("\n".join(problems))
    return 0


def _built_in() -> list[str]:
    return sorted(path.name for path in _TEMPLATES.iterdir() if path.is_dir())


def _scaffold(template: str, folder: Path | None) -> None:
    sources = _template_files(template)
    folder = folder or Path(f"{Path(template).resolve().name.lower()}-plugin")
    plain = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    words = re.findall("[a-z0-9]+", plain.lower())
    if not re.fullmatch(manifest.ID, "-".join(words)):
        raise UserError(
            f"the plugin's id comes from {folder.resolve().name!r}: start that with a letter, a to z"
        )
    values = {"id": "-".join(words), "module": "_".join(words), "name": " ".join(words).capitalize()}
    values = {f"plugin.{key}": value for key, value in values.items()}
    try:
        if folder.exists() and any(path.name[0] != "." for path in folder.iterdir()):
            raise UserError(f"{folder} is not empty: name a new folder")
        for name, source in sources.items():
            content = source.read_bytes()
            target = folder / fill(name.removesuffix(".in"), values)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                file.write(fill(content.decode(), values).encode() if name.endswith(".in") else content)
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot write the plugin in {folder}: {error}") from None
    print(f"Wrote {folder}. Test it with: pytest {shlex.quote(str(folder))}")


def _template_files(template: str) -> dict[str, Path]:
    built_in = template.lower() in _built_in()
    source = _TEMPLATES / template.lower() if built_in else Path(template)
    if not any(source.glob(f"{manifest.FILE}*")):
        choices = nearest(template, _built_in())
        raise UserError(f"{template!r} is neither a template nor a folder with a {manifest.FILE}. {choices}")
    files = {str(path.relative_to(source)): path for path in source.rglob("*") if path.is_file()}
    kept = {name: path for name, path in files.items() if not {".git", "__pycache__"} & {*Path(name).parts}}
    return kept | ({"host.py.in": _TEMPLATES / "host.py.in"} if built_in else {})
