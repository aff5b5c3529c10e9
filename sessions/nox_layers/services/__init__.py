"""Servers that layers need. Standard library only, so that workers can start their own.

``lifecycle.Service`` starts, awaits and stops one. ``scratch.Scratch`` holds its short-lived files,
and ``scratch.sweep`` removes what dead runs left.
"""
