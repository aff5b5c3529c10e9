"""The public names for writing a kind of your own. See docs/extending.md."""

from nox_layers.config.model import Table
from nox_layers.errors import UserError
from nox_layers.kinds import Kind
from nox_layers.plan.model import Gate
from nox_layers.services.lifecycle import Service, free_port
from nox_layers.steps.launch import Launch

__all__ = ["Gate", "Kind", "Launch", "Service", "Table", "UserError", "free_port"]
