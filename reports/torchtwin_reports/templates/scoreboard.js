// The scoreboard's row for each op.

function scoreCell(cell, run) {
  const attributes = { "data-run": data.runs[run] };
  if (!cell) return html("td", { ...attributes, class: "muted" }, "not run");
  const [grade, id, passes, ids, isKnown] = cell;
  const tag = html("span", { class: `tag ${grade}` }, data.harms[grade] ?? grade);
  const link = data.pages[run] && grade in data.harms && html("a", { href: `${data.pages[run]}#${new URLSearchParams({ id })}` }, tag);
  return html("td", attributes, link || tag, isKnown && html("span", { class: "tag outline" }, "known"), html("span", { class: "muted" }, ` ${passes} of ${ids}`));
}

function draw() {
  byId("search").value = state.get("q");
  const matches = searcher();
  const rows = data.rows.filter(([name, cells]) => matches([name, ...cells.map((cell) => data.harms[cell?.[0]])].join(" ")));
  const row = ([name, cells]) => html("tr", {}, html("th", { scope: "row" }, html("code", {}, name)), cells.map(scoreCell));
  const head = html("thead", {}, html("tr", {}, html("td", {}), data.runs.map((run) => html("th", {}, run))));
  const body = html("tbody", {});
  const pager = paged(body, rows, row, { first: 30, step: 300, noun: "name" });
  byId("op-list").replaceChildren(html("div", { class: "card" }, html("table", { class: "board" }, head, body)), pager);
}

byId("search").addEventListener("input", ({ target }) => {
  state.set({ q: target.value }, "search");
  draw();
});
addEventListener("popstate", draw);
draw();
