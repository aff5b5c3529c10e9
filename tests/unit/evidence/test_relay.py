import os
import random

import pytest

from harness import wait_for
from nox_layers.evidence.secrets import Scrubber
from nox_layers.run.relay import relayed

SECRET = "dummy-välue-0123"
SCRUBBER = Scrubber([("GATE", SECRET)])


def test_a_secret_is_hidden_wherever_a_read_ends(tmp_path, capfdbinary):
    draw, log = random.Random(0), tmp_path / "output.log"
    words = [SECRET.encode(), b"a://u:in-an-address@h", b"plain \xff words", b"x" * 900, b"\n"]
    data = b" ".join(draw.choices(words, k=5000))
    with relayed(log, SCRUBBER) as streams, open(streams["stdout"], "wb", closefd=False) as stream:
        stream.write(data)
    clean = data.replace(SECRET.encode(), b"[hidden GATE]").replace(b"in-an-address", b"[hidden]")
    assert capfdbinary.readouterr().out == log.read_bytes() == clean


@pytest.mark.parametrize("cut", [3, 8])
def test_a_prompt_shows_at_once_and_half_a_secret_waits(tmp_path, cut):
    log = tmp_path / "output.log"
    with relayed(log, SCRUBBER) as streams:
        os.write(streams["stdout"], b"Name? ")
        wait_for(lambda: log.read_bytes() == b"Name? ")
        os.write(streams["stdout"], b"\n" + SECRET.encode()[:cut])
        wait_for(lambda: log.read_bytes() == b"Name? \n")
        os.write(streams["stdout"], SECRET.encode()[cut:])
    assert log.read_bytes() == b"Name? \n[hidden GATE]"
