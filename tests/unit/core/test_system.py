import re
from pathlib import Path

import nox_layers

PACKAGE = Path(nox_layers.__file__).parent
_BRANCH = re.compile(r"sys\.platform\s*(==|!=|in\b|not\b|\.)|\(sys\.platform|os\.name\b|platform\.system")


def test_only_the_system_package_asks_which_platform_this_is():
    asking = {
        file.relative_to(PACKAGE).parts[0]
        for file in PACKAGE.rglob("*.py")
        if _BRANCH.search(file.read_text(encoding="utf-8"))
    }
    assert asking == {"system"}
