"""The project's app as tests meet it: its clients, its server, its logins and its SQLite file."""
