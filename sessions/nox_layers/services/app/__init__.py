"""The app server, with its ports, its log and its SQLite file."""
