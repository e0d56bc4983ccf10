// The lists of findings. A finding's body is built when it is first opened.

const keys = new Map(data.findings.map((finding, position) => [finding, data.keys[position]]));
const keyOf = (finding) => keys.get(finding);
const namesOf = (finding) => new Set([finding.id, ...finding.also].map((id) => id.slice(0, id.lastIndexOf("/"))));

function selected(findings, harm = state.get("harm")) {
  const matches = searcher();
  const [known, id] = ["known", "id"].map(state.get);
  return findings.filter((finding) => {
    const ids = [finding.id, ...finding.also];
    return (
      ids.some(inSuite) &&
      (!id || ids.includes(id)) &&
      (!harm || finding.harm === harm) &&
      (!known || (known === "only") === (finding.excuse !== null)) &&
      matches([...ids, data.harms[finding.harm], finding.cause, finding.status, finding.symptom, finding.message, finding.location, ...finding.examples.map((e) => e.message)].join(" "))
    );
  });
}

function subscript(flat, shape) {
  const index = [];
  for (const size of [...shape].reverse()) {
    index.unshift(flat % size);
    flat = Math.floor(flat / size);
  }
  return `[${index.join(", ")}]`;
}

// The text, marked from the first character at which it leaves the other.
function marked(text, other) {
  let same = 0;
  while (same < text.length - 1 && text[same] === other[same]) same++;
  if (!/^[-(]?\d/.test(text)) same = 0;
  return [text.slice(0, same), html("mark", {}, text.slice(same))];
}

function comparisonTable({ label, expected, actual, differing, shape, dtype, indices, inputs, total_differing: total }) {
  const indexed = shape.length > 0 || expected.length > 1;
  const rows = expected.map((wanted, position) => {
    const [got, differs, flat] = [actual[position] ?? "", differing.includes(position), indices[position] ?? position];
    const skips = position > 0 && flat > (indices[position - 1] ?? flat) + 1;
    return html(
      "tr",
      { class: `${differs ? "differs" : ""} ${skips ? "skips" : ""}` },
      indexed && html("th", { scope: "row" }, subscript(flat, shape.length ? shape : [Infinity])),
      Object.values(inputs).map((values) => html("td", { class: "input" }, values[position])),
      html("td", { class: "expected" }, wanted),
      html("td", { class: "sign" }, differs && "≠"),
      html("td", { class: "actual" }, differs ? marked(got, wanted) : got),
    );
  });
  const size = shape.reduce((a, b) => a * b, 1);
  const facts = [dtype, shape.length && `shape (${shape.join(", ")})`, shape.length && `${number(total)} of ${number(size)} differ`];
  const heads = [indexed && "index", ...Object.keys(inputs), `expected (${data.reference})`, " ", `actual (${data.target})`];
  return html(
    "table",
    { class: "comparison" },
    html("caption", {}, html("code", {}, label), " ", html("span", { class: "muted" }, facts.filter(Boolean).join(" · "))),
    html("thead", {}, html("tr", {}, heads.filter(Boolean).map((head) => html("th", {}, head)))),
    html("tbody", {}, rows),
  );
}

const PYTHON = /(#.*)|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|\b(import|from|as|def|return|for|in|with|if|else|try|except|assert|del|lambda)\b/g;

function highlighted(script) {
  const kinds = [null, "comment", "string", "keyword"];
  // Splitting at a pattern with three groups gives: plain text, then the three groups, and so on.
  return script.split(PYTHON).map((piece, at) => (piece && at % 4 ? html("span", { class: kinds[at % 4] }, piece) : piece));
}

function exampleList({ id, examples }) {
  const variant = (example) => example.id !== id && html("span", { class: "muted" }, ` in ${example.id.split("/").pop()}`);
  const rows = examples.map((example) => [html("dt", {}, example.kind), html("dd", {}, html("code", {}, example.message), variant(example))]);
  return html("div", {}, html("p", { class: "caption muted" }, "Its cases fail in several ways"), html("dl", { class: "examples" }, rows));
}

function findingBody(finding) {
  const { excuse, accuracy } = finding;
  const facts = [
    ["Symptom", `${finding.status}: ${finding.symptom}`],
    ["Wrong answers", finding.flakiness && Object.entries(finding.flakiness.seen).map(([answer, count]) => html("div", {}, `${counted(count, "time")}: `, html("code", {}, answer)))],
    ["Arguable", finding.arguable],
    ["Called at", finding.location],
    ["ATen overloads", finding.overloads.join(", ")],
    ["Found on", finding.axes.join(", ")],
    ["Also in", finding.also.length > 0 && html("div", { class: "also" }, finding.also.join(", "))],
    ["Error in ULPs", accuracy && `${data.target} ${ulps(accuracy.target)}, ${data.reference} ${ulps(accuracy.reference)}`],
    ["Known", excuse && `${excuse.kind}: ${excuse.reason}`],
    ["Fresh worker", { true: "confirmed", false: "did not come back; it may depend on earlier cases" }[finding.confirmed]],
  ];
  return html(
    "div",
    { class: "body" },
    html("dl", {}, facts.map(([name, value]) => value && [html("dt", {}, name), html("dd", {}, value)])),
    finding.comparisons.map((comparison) => html("div", { class: "scroll" }, comparisonTable(comparison))),
    finding.examples.length > 0 && exampleList(finding),
    finding.trajectories.length > 0 && [
      html("p", { class: "caption muted" }, "The case as it was found. The table and the script show it shrunk, so their numbers may differ."),
      html("div", { class: "plots" }, finding.trajectories.map(trajectoryPlot)),
    ],
    finding.script && copyable(html("pre", {}, highlighted(finding.script)), "Script"),
    finding.native_script && copyable(html("pre", {}, highlighted(finding.native_script)), `The same calls, in ${data.target}'s own spelling`),
  );
}

function findingItem(finding) {
  const names = namesOf(finding).size;
  const isShared = names > 1 && finding.cause !== "";
  const reach = [counted(finding.cases, "case"), finding.also.length && counted(finding.also.length + 1, "id"), names > 1 && counted(names, "name")];
  const labels = [finding.status === "flaky" && "flaky", finding.slight && "slight", finding.arguable && "arguable", finding.confirmed === false && "unconfirmed", finding.excuse && "known"];
  const summary = html(
    "summary",
    {},
    html("span", { class: `tag ${finding.harm}` }, data.harms[finding.harm]),
    html("span", { class: "id" }, html("code", {}, isShared ? finding.cause : finding.id), labels.map((label) => label && html("span", { class: "tag outline" }, label))),
    html("span", { class: "muted figure reach" }, reach.filter(Boolean).join(" in ")),
    html("span", { class: "message" }, isShared && `${finding.id}: `, finding.message),
  );
  const item = html("details", { class: "finding" }, summary);
  const build = () => item.children.length === 1 && item.append(findingBody(finding));
  summary.addEventListener("click", () => {
    if (!item.open) state.set({ open: keyOf(finding) });
    else if (state.get("open") === keyOf(finding)) state.set({ open: "" });
    build();
  });
  item.addEventListener("toggle", build);
  item.open = state.get("open") === keyOf(finding);
  if (item.open) build();
  return item;
}

function drawFindings(place, all) {
  const findings = selected(all);
  const list = html("div", { class: "card" });
  const opened = findings.findIndex((finding) => keyOf(finding) === state.get("open"));
  const pager = paged(list, findings, findingItem, { first: Math.max(10, opened + 1), step: 50, noun: "finding" });
  if (state.get("id")) pager.firstChild.append(` for ${state.get("id")}`);
  if (!findings.length) list.append(html("p", { class: "empty" }, all.length ? "No finding matches." : "No findings."));
  place.replaceChildren(list, all.length ? pager : "");
}

function drawTrajectories(all) {
  const findings = selected(all).filter((finding) => finding.trajectories.length);
  const list = html("div", { class: "plots" });
  const card = (finding) => {
    const link = html("a", { href: state.link({ id: finding.id, open: keyOf(finding) }), click: follow({ id: finding.id, open: keyOf(finding) }) }, finding.id);
    return html("div", { class: "card" }, html("code", {}, link), trajectoryPlot(finding.trajectories[0]));
  };
  const pager = paged(list, findings, card, { first: 3, step: 12, noun: "plot" });
  byId("plot-list").replaceChildren(list, findings.length ? pager : html("p", { class: "muted" }, "No plot matches."));
}
