import pytest

from nox_layers.validators.actions import check_workflow
from nox_layers.validators.commands import Sessions
from nox_layers.validators.problems import Malformed

COMMIT = "0123456789" * 4


def check(project, text):
    project.write({"ci.yml": text})
    return sorted(check_workflow(project.root / "ci.yml", project.root, Sessions(["unit", "lint"])))


def test_only_a_full_commit_or_digest_is_a_pin(project):
    problems = check(
        project,
        f"""\
        jobs:
          called:
            uses: owner/repo/.github/workflows/x.yml@main
          test:
            steps:
              - uses: owner/action@{COMMIT} # v1
              - uses: ./local
              - uses: docker://image@sha256:{"a" * 64}
              - uses: actions/checkout@v4
              - {{ "uses": "owner/action@{COMMIT[:7]}" }}
              - uses: docker://image:3
              - uses: owner/action
              - run: "echo uses: a/b@v1"
                with: {{ uses: a/b@v1 }}
        """,
    )
    assert [line for line, _ in problems] == [3, 9, 10, 11, 12]
    assert len(check(project, "runs:\n  steps:\n    - uses: a/b@v1\n")) == 1
    assert len(check(project, "runs:\n  steps:\n    - uses:\xa0a/b@v1\n    - run: nox\xa0-s gone\n")) == 2


def test_sessions_are_followed_through_the_matrix_and_variables(project):
    project.write({"other/noxfile.py": ""})
    problems = check(
        project,
        """\
        jobs:
          test:
            strategy:
              matrix:
                session: [unit, first]
                include:
                  - session: second
            steps:
              - run: |
                  nox -s unit
                  nox -s third
              - run: nox -s "$NAME"
                env:
                  NAME: ${{ matrix.session }}
              - run: nox
                env: { NOXSESSION: "lint,fourth" }
              - run: nox -s ${{ inputs.session }}
              - run: nox -s theirs
                working-directory: other
        """,
    )
    found = [(line, text.split("'")[1]) for line, text in problems]
    assert found == [(5, "first"), (7, "second"), (11, "third"), (16, "fourth")]


@pytest.mark.parametrize(("text", "line"), [("jobs:\n  a: b\n c: d\n", 3), ("", 1), ("a: b\nc: \x01\n", 2)])
def test_a_malformed_workflow_gives_the_line(project, text, line):
    with pytest.raises(Malformed) as raised:
        check(project, text)
    assert raised.value.problem.line == line


def test_an_action_file_is_judged_only_if_it_is_an_action(project):
    file = project.root / "action.yml"
    file.write_text("runs:\n  using: docker\n  image: docker://alpine:3\n")
    assert [problem.line for problem in check_workflow(file, project.root, Sessions([]))] == [3]
    for text in ("runs:\n  using: docker\n  image: Dockerfile\n", "- name: A task of another tool\n"):
        file.write_text(text)
        assert not list(check_workflow(file, project.root, Sessions([])))
