from nox_layers.plugin.sqlite.file import SqliteFile

__all__ = ["SqliteFile"]
