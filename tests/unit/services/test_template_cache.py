import os

from nox_layers.services.templates import Cache, Recipe


def test_a_template_with_damaged_contents_is_built_again(tmp_path):
    def build(folder):
        (folder / "data").mkdir()
        (folder / "data/table").write_text("sound")
        os.utime(folder / "data/table", (1, 1))

    def template():
        recipe = Recipe(None, None, str(tmp_path), {})
        with Cache(tmp_path / "cache", tmp_path, recipe, "key", 3600).template(build) as folder:
            return folder

    first = template()
    assert template() == first
    (first / "data/table").write_text("wrong")
    assert (template() / "data/table").read_text() == "sound"
