from nox_layers.plugin.sqlite import begin, copy_migrated, is_on_postgres, options

__all__ = ["begin", "copy_migrated", "is_on_postgres", "options"]
