"""Virtualenvs and their stamps."""
