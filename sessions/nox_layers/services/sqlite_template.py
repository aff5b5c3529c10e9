from nox_layers.services.sqlite import migrated

__all__ = ["migrated"]
