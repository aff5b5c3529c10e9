"""Renders reports of 10,000 and 100,000 tests, and times the filter of the larger page in Chromium."""

import os
import shutil

from measure import NOX, NOXFILE, WORK, Command, compare, write

from saved_runs import layer, many_results, save

# From the keystroke to the end of the layout that it causes.
TYPE = """words => words.map(word => {
    const search = document.getElementById("search"), started = performance.now();
    search.value = word;
    search.dispatchEvent(new Event("input"));
    document.body.offsetHeight;
    return performance.now() - started;
})"""


def main():
    commands = {}
    for count in (10_000, 100_000):
        folder = WORK / "report" / str(count)
        shutil.rmtree(folder, ignore_errors=True)
        output = write(folder, {"noxfile.py": NOXFILE}) / ".nox" / "layers"
        save(output, [layer(output, "unit", many_results(count))])
        commands[f"{count:,} tests"] = Command([*NOX, "-s", "report"], folder)
    small, large = compare("HTML, Markdown and JUnit XML", commands, rounds=3).values()
    print(
        f"  ten times the tests: {large.seconds / small.seconds:.1f} times the time, {large.memory / small.memory:.1f} times the memory"
    )
    _time_page(output / "report.html")


def _time_page(file):
    from playwright.sync_api import sync_playwright

    from nox_layers.services.browser import chromium_on_path

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=chromium_on_path(os.environ, headed=False)
        ).new_page()
        page.goto(file.as_uri())
        loaded = page.evaluate("performance.now()")
        typed = "test_part_123 case"
        times = page.evaluate(TYPE, [typed[:length] for length in (*range(1, len(typed) + 1), 0)])
    size = file.stat().st_size / 2**20
    print(
        f"  its page of {size:.1f} MiB opens in {loaded:.0f} ms; a keystroke takes {sorted(times)[len(times) // 2]:.0f} ms, and at most {max(times):.0f} ms"
    )
