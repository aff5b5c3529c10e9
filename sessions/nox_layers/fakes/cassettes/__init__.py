"""Recorded HTTP exchanges. vcrpy intercepts the clients; matching, scrubbing and files are ours."""

#: Begins each YAML cassette that we write.
FIRST_LINE = b"# Recorded by nox-layers.\n"
