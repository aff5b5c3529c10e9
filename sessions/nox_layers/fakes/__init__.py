"""Stand-ins that tests use in place of the real thing."""
