"use strict";
// Building blocks. Data reaches the page only as text nodes and attribute values, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const number = new Intl.NumberFormat("en").format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child));
  return node;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Draws the first few items into `list`, and returns a footer whose button draws more.
function paged(list, items, draw, { first, step, noun }) {
  const status = html("span", { class: "muted", role: "status" });
  const button = html("button", { type: "button", class: "plain" }, "Show more");
  let shown = 0;
  const extend = (count) => {
    const nodes = items.slice(shown, shown + count).map(draw);
    list.append(...nodes);
    shown += nodes.length;
    button.hidden = shown === items.length;
    status.textContent = noun ? `${number(shown)} of ${counted(items.length, noun)}` : "";
    return nodes;
  };
  button.addEventListener("click", () => extend(step)[0].querySelector("summary, a")?.focus());
  extend(first);
  return html("p", { class: "pager" }, status, button);
}

// Wraps a <pre> with a button that copies it. Where the clipboard is closed to the page, the text is left selected.
function copyable(pre, caption) {
  const label = "Copy";
  const button = html("button", { type: "button", class: "copy", "aria-live": "polite" }, label);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(pre.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(pre);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = label), 1500);
  });
  pre.tabIndex = 0;
  return html("div", {}, html("p", { class: "caption muted" }, caption, button), pre);
}

// The filters live in the URL's fragment, so that a view can be sent as a link and Back undoes a step.
const state = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "",
  link(changes) {
    const fields = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
    for (const [name, value] of Object.entries(changes)) {
      if (value) fields.set(name, value);
      else fields.delete(name);
    }
    return `#${fields}`;
  },
  // Changes of one `step` in a row, such as the letters of a search, are one entry of the history.
  set(changes, step = "") {
    const method = step && history.state?.step === step ? "replaceState" : "pushState";
    history[method]({ step }, "", state.link(changes));
  },
};

// A test of whether each word of the search starts a word of a text. Nearly every message says "expected".
function searcher() {
  const spelt = (text) => text.toLowerCase().replace(/\bf\./g, "nn.functional.").replace(/\btorch\.|\bexpected\b/g, "");
  const escaped = (word) => word.replace(/[^\w]/g, "\\$&");
  const starts = spelt(state.get("q")).split(/\s+/).map((word) => new RegExp((/^[a-z]/.test(word) ? "(?<![a-z])" : "") + escaped(word)));
  return (text) => {
    const plain = spelt(text);
    return starts.every((start) => start.test(plain));
  };
}

const inSuite = (id) => !state.get("suite") || id.startsWith(`${state.get("suite")}/`);
