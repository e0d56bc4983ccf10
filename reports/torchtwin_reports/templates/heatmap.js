// The map of op by dtype. It is one stop for the Tab key, and arrow keys move within it.

const BLOCK_ROWS = 20;

function describeCell([id, grade, failing, valid]) {
  if (grade === "reference") return `${id}: no valid case`;
  if (grade === "unobserved") return `${id}: not all was observed`;
  if (grade === "pass") return `${id}: all ${counted(valid, "case")} pass`;
  return `${id}: ${data.harms[grade]}, ${number(failing)} of ${counted(valid, "case")} fail`;
}

function drawMap(showFindings) {
  const matches = searcher();
  const harm = state.get("harm");
  const { columns } = data.map;
  const wanted = (cell) => cell && matches(`${cell[0]} ${data.harms[cell[1]] ?? ""}`) && (!harm || cell[1] === harm);
  const rows = data.map.rows.filter(([, cells]) => cells.some(wanted));
  const nodes = [];
  const places = new Map();

  const drawRow = ([name, cells]) => {
    const row = cells.map((cell, column) => {
      const kind = cell ? `${cell[1]} ${cell[2] && cell[2] < cell[3] ? "some" : ""}` : "absent";
      const label = cell ? describeCell(cell) : `${name}: no ${columns[column]} case ran`;
      const first = nodes.length === 0 && column === 0;
      const node = html("td", { class: `cell ${kind}`, "data-id": cell ? cell[0] : false, tabindex: first ? 0 : -1, "aria-label": label });
      places.set(node, { row: nodes.length, column, cell });
      return node;
    });
    nodes.push(row);
    return html("tr", {}, html("th", { scope: "row", title: name }, name.replace(/^nn\.functional\./, "F.")), row);
  };
  const drawBlock = (start) => {
    const heads = columns.map((column) => html("th", { scope: "col" }, html("span", {}, column)));
    const body = html("tbody", {}, rows.slice(start, start + BLOCK_ROWS).map(drawRow));
    return html("table", { role: "grid", "aria-label": "Ops by dtype" }, html("thead", {}, html("tr", {}, html("td", {}), heads)), body);
  };

  const tell = ({ target }) => {
    if (places.has(target)) byId("map-status").textContent = target.getAttribute("aria-label");
  };
  const choose = ({ target }) => {
    const cell = places.get(target)?.cell;
    if (cell && cell[1] in data.harms) showFindings(cell[0], cell[1]);
  };
  const keydown = (event) => {
    const place = places.get(event.target);
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (!place || !(move || event.key === "Enter" || event.key === " ")) return;
    event.preventDefault();
    if (move) nodes[place.row + move[0]]?.[place.column + move[1]]?.focus();
    else choose(event);
  };
  const focusin = (event) => {
    if (!places.has(event.target)) return;
    blocks.querySelector("[tabindex='0']").tabIndex = -1;
    event.target.tabIndex = 0;
    tell(event);
  };
  const blocks = html("div", { class: "map", style: `--columns: ${columns.length}`, mouseover: tell, click: choose, keydown, focusin });
  const starts = rows.map((_, at) => at).filter((at) => at % BLOCK_ROWS === 0);
  const pager = paged(blocks, starts, drawBlock, { first: 6, step: Infinity });
  filled(pager.lastChild, { click: () => nodes[6 * BLOCK_ROWS][0].focus() }, []).textContent = `Show all ${number(rows.length)} ops`;
  byId("map-status").textContent = `${number(rows.length)} of ${counted(data.map.rows.length, "op")}`;
  byId("map-blocks").replaceChildren(blocks, pager);
}
