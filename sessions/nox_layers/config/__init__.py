"""The typed configuration: its model, its loading, and what is found without it."""
