"""A fake host for plugins, built from the real host's typed interface."""
