from nox_layers.services.templates import Cache

__all__ = ["Cache"]
