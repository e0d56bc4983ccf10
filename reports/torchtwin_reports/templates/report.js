// Ties the controls to the URL, and the URL to what is drawn.

const NO_FILTERS = { q: "", suite: "", harm: "", known: "", id: "", open: "" };
const aboutTarget = data.findings.filter((finding) => finding.harm !== "reference");
const aboutReference = data.findings.filter((finding) => finding.harm === "reference");

function draw() {
  byId("search").value = state.get("q");
  byId("known").value = state.get("known");
  byId("clear").hidden = !Object.keys(NO_FILTERS).some((name) => name !== "open" && state.get(name));
  for (const button of document.querySelectorAll("[data-filter]")) {
    button.setAttribute("aria-pressed", state.get(button.dataset.filter) === button.dataset.value);
  }
  const found = selected(aboutTarget, "");
  for (const chip of document.querySelectorAll(".chip")) {
    chip.lastChild.textContent = number(found.filter((finding) => finding.harm === chip.dataset.value).length);
  }
  document.documentElement.dataset.theme = state.get("theme");
  drawFindings(byId("finding-list"), aboutTarget);
  if (byId("reference")) drawFindings(byId("reference-list"), aboutReference);
  if (byId("map")) drawMap(showFindingsOf);
  if (byId("trajectories")) drawTrajectories(aboutTarget);
  if (byId("accuracy")) drawAccuracy();
}

function change(fields, step) {
  state.set(fields, step);
  draw();
}

function goTo(element) {
  if (element.tagName !== "SUMMARY") element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}

function goToOpenFinding() {
  const summary = document.querySelector(".finding[open] > summary");
  if (summary) goTo(summary);
  return summary !== null;
}

function show(fields) {
  change({ ...NO_FILTERS, ...fields });
  if (!goToOpenFinding()) goTo(byId("findings"));
}

// The handler of a link to a view. The link's own address would hold the theme of the time when it was drawn.
const follow = (fields) => (event) => {
  event.preventDefault();
  show(fields);
};

function showFindingsOf(id, harm) {
  const first = data.findings.find((finding) => finding.harm === harm && [finding.id, ...finding.also].includes(id));
  history.replaceState({ cell: id }, "");
  show({ id, open: first ? keyOf(first) : "" });
}

function goToCell(id) {
  const find = () => [...document.querySelectorAll(".map .cell")].find((cell) => cell.dataset.id === id);
  if (!find()) document.querySelector("#map .pager button").click();
  find().focus();
}

byId("search").addEventListener("input", ({ target }) => change({ q: target.value, id: "" }, "search"));
byId("known").addEventListener("change", ({ target }) => change({ known: target.value }));
byId("clear").addEventListener("click", () => {
  change(NO_FILTERS);
  byId("search").focus();
});
byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (state.get("theme") || system) === "dark" ? "light" : "dark";
  history.replaceState(history.state, "", state.link({ theme: theme === system ? "" : theme }));
  document.documentElement.dataset.theme = theme;
});
for (const button of document.querySelectorAll("[data-filter]")) {
  const { filter, value } = button.dataset;
  button.addEventListener("click", () => change({ [filter]: state.get(filter) === value ? "" : value, id: "" }));
}
// Following these links would put a section's name in place of the filters.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    goTo(byId(link.hash.slice(1)));
  });
}
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId("search").focus();
});
addEventListener("popstate", () => {
  draw();
  if (history.state?.cell) goToCell(history.state.cell);
  else goToOpenFinding();
});

byId("command")?.previousElementSibling.after(copyable(byId("command"), "The command that repeats it"));
for (const list of document.querySelectorAll("#missing pre")) list.previousElementSibling.after(copyable(list, list.dataset.caption));
draw();
goToOpenFinding();
