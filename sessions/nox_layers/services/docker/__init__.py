"""Containers, on the docker SDK, which is imported only once an engine may be there.

``probe.probe`` finds the engine and says how it is. ``engine.Engine`` starts containers and owns them.
"""
