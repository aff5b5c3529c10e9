"""The engines of the ``docs`` and ``actions`` check layers."""
