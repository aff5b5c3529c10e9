"""Browser layers, on top of pytest-playwright. pytest loads ``hooks`` and ``projects``."""
