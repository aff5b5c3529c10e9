"""Builds a database with the project's ``migrate`` or ``schema``, and checks that doing so is sound."""
