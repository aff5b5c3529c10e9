"use strict";

const PAGE = 50;
const OUTCOMES = ["failed", "not_run", "xpassed", "skipped", "xfailed", "passed"];
const byId = (id) => document.getElementById(id);
const label = (outcome) => outcome.replace("_", " ");

const data = JSON.parse(byId("data").textContent);
const tests = data.tests
  .map(([layer, id, outcome, ms, worker, message]) => {
    const text = `${data.layers[layer]} ${id} ${message}`.toLowerCase();
    return { layer, id, outcome, ms, worker, message, text, rank: OUTCOMES.indexOf(outcome) };
  })
  .sort((a, b) => a.rank - b.rank);
const searchable = [...document.querySelectorAll(".searchable")].map((node) => [node, node.textContent.toLowerCase()]);

let slowestFirst;
let outcome = "";
let matches = [];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function row(test) {
  const time = element("span", "number", test.ms < 1000 ? `${test.ms}ms` : `${(test.ms / 1000).toFixed(1)}s`);
  time.title = test.worker;
  const line = element(
    test.message ? "summary" : "div",
    "test",
    element("span", `status ${OUTCOMES[test.rank]}`, label(test.outcome)),
    element("code", "", test.id),
    element("span", "tag", data.layers[test.layer]),
    time,
  );
  return element("li", "", test.message ? element("details", "", line, element("pre", "", test.message)) : line);
}

// Only the rows that are asked for exist, so filtering costs the same however many tests match.
function showMore(count) {
  const shown = byId("rows").childElementCount;
  byId("rows").append(...matches.slice(shown, shown + count).map(row));
  byId("more").hidden = shown + count >= matches.length;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = (text) => words.every((word) => text.includes(word));
  const layer = byId("layer").value;
  const ordered = byId("order").value ? (slowestFirst ??= [...tests].sort((a, b) => b.ms - a.ms)) : tests;
  matches = ordered.filter(
    (test) => (!outcome || test.outcome === outcome) && (!layer || test.layer === +layer) && found(test.text),
  );
  byId("matches").textContent = `${matches.length.toLocaleString("en")} of ${tests.length.toLocaleString("en")}`;
  byId("rows").replaceChildren();
  showMore(PAGE);

  document.body.classList.toggle("searching", words.length > 0);
  for (const [node, text] of searchable) node.hidden = !found(text);
  for (const section of document.querySelectorAll("section:not(#tests)")) {
    section.hidden = words.length > 0 && !section.querySelector(".searchable:not([hidden])");
  }
}

function addFilters() {
  for (const name of ["", ...OUTCOMES]) {
    const count = tests.reduce((sum, test) => sum + (!name || test.outcome === name), 0);
    if (name && !count) continue;
    const button = element("button", "", `${label(name || "all")} `, element("span", "zero", count.toLocaleString("en")));
    button.ariaPressed = name === outcome;
    button.addEventListener("click", () => {
      outcome = name;
      for (const other of byId("outcomes").children) other.ariaPressed = other === button;
      filter();
    });
    byId("outcomes").append(button);
  }
  for (const layer of [...new Set(tests.map((test) => test.layer))].sort((a, b) => a - b)) {
    byId("layer").append(new Option(data.layers[layer], layer));
  }
}

function clearSearch() {
  if (!byId("search").value) return;
  byId("search").value = "";
  filter();
}

byId("search").addEventListener("input", () => {
  filter();
  scrollTo(0, 0);
});
byId("layer").addEventListener("change", filter);
byId("order").addEventListener("change", filter);
byId("more").addEventListener("click", () => showMore(4 * PAGE));
byId("theme").addEventListener("click", () => {
  const settings = document.documentElement.dataset;
  const dark = settings.theme ? settings.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  settings.theme = dark ? "light" : "dark";
});
for (const link of document.querySelectorAll(".links a")) {
  link.addEventListener("click", () => byId(link.hash.slice(1)).hidden && clearSearch());
}
for (const picture of document.querySelectorAll(".zoom")) {
  picture.addEventListener("click", () => (picture.ariaExpanded = picture.ariaExpanded !== "true"));
}
addEventListener("keydown", (event) => {
  if (event.key === "Escape") clearSearch();
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
});

addFilters();
filter();
