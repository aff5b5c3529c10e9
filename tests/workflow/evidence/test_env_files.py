"""Secrets that the project loads from its .env files."""

KEY = "dummy-provider-key-0123456789"


def test_they_are_hidden_and_a_providers_key_stays_withheld(project):
    project.write(
        {
            ".env": f"""
                # The mail service
                MAIL_API_TOKEN=dummy-bare # Rotated in May
                export db_password = 'dummy quoted'
                HASH_SECRET=dummy#hash
                SIGNING_KEY="dummy-first-line-0123456789
                dummy-second-line-0123456789"
                OPENAI_API_KEY={KEY}
                REGION=north-west
                """,
            ".env.example": "MAIL_API_TOKEN=fill-me-in",
            "api/.env.local": b"\xef\xbb\xbfSHOP_TOKEN=dummy-local\r\n",
            "pyproject.toml": '[tool.nox-layers.layers.api]\ncwd = "api"\npaths = ["."]',
            "api/test_a.py": f"""
                import os
                def test_it():
                    for name in ("../.env", "../.env.example", ".env.local"):
                        for line in open(name, encoding="utf-8-sig"):
                            print(ascii(line.split("=")[-1].strip()))
                    assert False

                def test_a_loader_finds_the_key_set():
                    assert os.environ.setdefault("OPENAI_API_KEY", "{KEY}") != "{KEY}"
                """,
        }
    )
    run = project.nox("-s", "api", env={"OPENAI_API_KEY": ""})
    assert project.nox("-s", "report").code == 0
    saved = [
        file.read_text("utf-8") for file in (project.root / ".nox/layers").rglob("*.*") if file.is_file()
    ]
    assert not any("dummy" in text for text in [run.output, *saved]), run
    for shown in ("[hidden MAIL_API_TOKEN]", "[hidden SHOP_TOKEN]", "north-west", "fill-me-in"):
        assert shown in run.output
    assert run.layer("api")["counts"]["passed"] == 1, run
    assert "OPENAI_API_KEY" in run.layer("api")["details"]["isolation"]["withheld"]
