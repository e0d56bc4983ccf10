// Trajectories, and errors in ULPs.

const short = (value, digits = 3) => {
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(digits));
  return size && (size < 1e-3 || size >= 1e6) ? rounded.toExponential() : String(rounded);
};

function sideKey() {
  const key = (side) => html("span", { class: `key of-${side}` }, data[side]);
  return html("span", { class: "keys" }, key("reference"), key("target"));
}

// A path through the values, broken wherever one is not finite. A lone point shows as its round cap.
function line(values, x, y) {
  const point = (value, step) => `${x(step).toFixed(1)} ${y(value).toFixed(1)}`;
  const move = (value, step) => (step && values[step - 1] !== null ? `L${point(value, step)}` : `M${point(value, step)}h0`);
  return values.map((value, step) => (value === null ? "" : move(value, step))).join("");
}

function extent(values) {
  const finite = values.filter((value) => value !== null);
  return finite.length ? [finite.reduce((a, b) => Math.min(a, b)), finite.reduce((a, b) => Math.max(a, b))] : [0, 0];
}

// Both curves above, and their distance on a logarithmic scale below: a drift shows there long before the eye sees it.
function trajectoryPlot({ label, expected, actual, parts_at: parting }) {
  const [left, right] = [58, 392];
  const steps = Math.max(expected.length, actual.length, 2);
  const x = (step) => left + ((right - left) * step) / (steps - 1);
  const panel = (values, top, bottom, name) => {
    const [low, high] = extent(values);
    const y = (value) => (high > low ? bottom - ((bottom - top) * (value - low)) / (high - low) : (top + bottom) / 2);
    const rule = (value) => [
      svg("path", { class: "rule", d: `M${left} ${y(value)}H${right}` }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, name(value)),
    ];
    return [y, [...new Set([low, high])].map(rule)];
  };
  const gaps = expected.map((value, step) => {
    const other = actual[step] ?? null;
    return value === null || other === null || value === other ? null : Math.log10(Math.abs(value - other));
  });
  const [y, rules] = panel([...expected, ...actual], 22, 122, (value) => short(value, 4));
  const [gapY, gapRules] = panel(gaps, 156, 190, (value) => short(10 ** value, 1));
  const lost = actual.findIndex((value, step) => value === null && expected[step] !== null);
  const story = [parting !== null && `parts at step ${parting + 1}`, lost >= 0 && `not finite from step ${lost + 1}`]
    .filter(Boolean)
    .join(", ");
  const late = parting > steps / 2;
  const chart = svg(
    "svg",
    { viewBox: "0 0 400 212", role: "img", "aria-label": `${label}, step by step. ${story}` },
    rules,
    gaps.some((gap) => gap !== null) && [gapRules, svg("text", { x: right, y: 148, "text-anchor": "end" }, "distance")],
    parting !== null && svg("path", { class: "parting", d: `M${x(parting)} 16V194` }),
    svg("text", { class: "story", x: x(parting ?? 0), y: 11, "text-anchor": late ? "end" : "start" }, story),
    svg("path", { class: "curve of-reference", d: line(expected, x, y) }),
    svg("path", { class: "curve of-target", d: line(actual, x, y) }),
    svg("path", { class: "curve gap", d: line(gaps, x, gapY) }),
    svg("text", { x: left, y: 208 }, "step 1"),
    svg("text", { x: right, y: 208, "text-anchor": "end" }, String(steps)),
  );
  return html("figure", { class: "plot" }, html("figcaption", {}, html("code", {}, label), sideKey()), chart);
}

const ulps = (value) => (value === null ? "not finite" : short(value));

function drawAccuracy() {
  const matches = searcher();
  const size = (value) => value ?? Number.MAX_VALUE;
  const rows = data.accuracy.filter(([id]) => inSuite(id) && matches(id));
  const excess = ([, target, reference]) => (size(target) + 1) / (size(reference) + 1);
  rows.sort((a, b) => excess(b) - excess(a));
  const closer = rows.filter(([, target, reference]) => size(target) < size(reference)).length;
  const further = rows.filter(([, target, reference]) => size(target) > size(reference)).length;
  byId("accuracy-summary").textContent =
    `Of ${counted(rows.length, "id")} measured, ${data.target} is closer in ${number(closer)}, ` +
    `equal in ${number(rows.length - closer - further)} and further in ${number(further)}.`;
  const at = (value) => `left: ${Math.min(100, (100 * Math.log10(1 + size(value))) / 8)}%`;
  const dot = (side, value) => html("span", { class: `dot of-${side}`, style: at(value) });
  const row = ([id, target, reference, isWrong]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, html("code", {}, id), isWrong && [" ", html("a", { href: state.link({ id }), click: follow({ id }) }, "has a wrong value")]),
      html("td", { class: "figure" }, ulps(target)),
      html("td", { class: "figure" }, ulps(reference)),
      html("td", { class: "wide" }, html("span", { class: "track ruled" }, dot("reference", reference), dot("target", target))),
    );
  const ticks = [0, 100, 1e4, 1e6].map((value) => html("span", { style: at(value) }, short(value)));
  const heading = (side) => html("th", { class: "figure" }, html("span", { class: `key of-${side}` }, data[side]));
  const axis = html("th", { class: "wide" }, html("span", { class: "track axis" }, ticks));
  const head = html("thead", {}, html("tr", {}, html("th", {}, "Id"), heading("target"), heading("reference"), axis));
  const body = html("tbody", {});
  const pager = paged(body, rows, row, { first: 10, step: 100, noun: "id" });
  byId("accuracy-list").replaceChildren(html("div", { class: "card scroll" }, html("table", {}, head, body)), pager);
}
