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
  document.documentElement.dataset.theme = state.get("theme");
  drawFindings(byId("finding-list"), aboutTarget);
  if (byId("reference")) drawFindings(byId("reference-list"), aboutReference);
  if (byId("map")) drawMap(showFindingsOf);
  if (byId("trajectories")) drawTrajectories(aboutTarget);
  if (byId("accuracy")) drawAccuracy();
}

function change(fields) {
  state.set(fields);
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

function showFindingsOf(id, harm) {
  const first = data.findings.find((finding) => finding.harm === harm && [finding.id, ...finding.also].includes(id));
  history.pushState(null, "", location.href);
  change({ ...NO_FILTERS, id, open: first ? keyOf(first) : "" });
  if (!goToOpenFinding()) goTo(byId("findings"));
}

byId("search").addEventListener("input", ({ target }) => change({ q: target.value, id: "" }));
byId("known").addEventListener("change", ({ target }) => change({ known: target.value }));
byId("clear").addEventListener("click", () => {
  change(NO_FILTERS);
  byId("search").focus();
});
byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (state.get("theme") || system) === "dark" ? "light" : "dark";
  state.set({ theme: theme === system ? "" : theme });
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
addEventListener("hashchange", () => {
  draw();
  goToOpenFinding();
});

byId("command")?.previousElementSibling.after(copyable(byId("command"), "The command that repeats it"));
draw();
goToOpenFinding();
