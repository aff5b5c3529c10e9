import os
from types import SimpleNamespace

from nox_layers.services.postgres.cache import Cache


def test_a_template_with_damaged_contents_is_built_again(tmp_path):
    def build(folder):
        (folder / "data").mkdir()
        (folder / "data/table").write_text("sound")
        os.utime(folder / "data/table", (1, 1))

    def template():
        spec = SimpleNamespace(schema=None, migrate=None)
        with Cache(tmp_path / "cache", tmp_path, spec, "key", 3600).template(build) as folder:
            return folder

    first = template()
    assert template() == first
    (first / "data/table").write_text("wrong")
    assert (template() / "data/table").read_text() == "sound"
