"""The commands of the nox-layers program."""
