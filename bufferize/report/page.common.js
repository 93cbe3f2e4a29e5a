"use strict";
// All text of the input enters the page as text nodes, or through `plain` where Plotly would read markup.
// One thing is selected at a time: an op, known by its first line in the input, its anchor.

const RED = "#b3401a";
const LAYOUT = {
  margin: { l: 64, r: 16, t: 52, b: 46 },
  font: { family: "system-ui, sans-serif", size: 12 },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  hovermode: "closest",
};
const PLOT_OPTIONS = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  toImageButtonOptions: { format: "svg" },
};

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const units = (cost) => counted(cost, "cost unit");
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const anchorOf = ([, line]) => data.input.anchors[line - 1] ?? 0;
const named = ({ op, location }) => `${op}, line ${location[1]}`;
const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
let picked = 0;
let sought; // Which of its lines in the output: "copy", "allocation", or else the op itself.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function button(className, action, ...children) {
  return Object.assign(element("button", className, ...children), { onclick: action });
}

function link(site, origin, kind) {
  return button("link", () => pick(anchorOf(site.location), origin, kind), named(site));
}

function bytes(number) {
  const rounded = Number(number.toPrecision(3));
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, Math.abs(rounded))) / 3));
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function entitle(svg, text) {
  const title = svg.querySelector(":scope > title") ?? svg.insertBefore(svgElement("title"), svg.firstChild);
  title.textContent = text;
  svg.setAttribute("role", "img");
}

// Plotly draws a chart as several layers, and measures text in one more. A screen reader needs only the first.
async function plot(id, title, traces, layout, onClick) {
  const heading = { text: plain(`${title}, in ${data.name}`), x: 0, xref: "paper", y: 1, yanchor: "top", pad: { t: 8 }, font: { size: 13 } };
  const chart = await Plotly.newPlot(id, traces, { ...structuredClone(LAYOUT), title: heading, ...layout }, PLOT_OPTIONS);
  [...chart.querySelectorAll("svg"), byId("js-plotly-tester")].forEach((svg, layer) => {
    entitle(svg, svg.closest("[data-title]")?.dataset.title ?? title);
    if (layer) svg.setAttribute("aria-hidden", "true");
  });
  chart.on("plotly_click", ({ points }) => onClick(points[0]));
}

// A list of any length is one stop of the Tab key, and the arrow keys move within it.
function oneTabStop(pane) {
  const controls = () => [...pane.querySelectorAll("summary, button")];
  const isShown = (control) => control.matches("summary") || !control.closest("details:not([open])");
  function settle() {
    const shown = controls().filter(isShown);
    const stop = shown.find((one) => one === document.activeElement) ?? shown.find((one) => one.closest(".picked")) ?? shown[0];
    for (const control of controls()) control.tabIndex = control === stop ? 0 : -1;
  }
  new MutationObserver(settle).observe(pane, { childList: true, subtree: true, attributeFilter: ["class", "open"] });
  pane.addEventListener("focusin", settle);
  pane.addEventListener("keydown", (event) => {
    const shown = controls().filter(isShown);
    const position = shown.indexOf(event.target);
    const next = { ArrowUp: position - 1, ArrowDown: position + 1, Home: 0, End: shown.length - 1 }[event.key];
    if (typeof next !== "number") return;
    event.preventDefault();
    shown[next]?.focus();
  });
}

// The arrow keys, Home and End move through a list. `position` is -1 where nothing in it is selected.
function onArrows(target, [back, forward], length, position, go) {
  target.addEventListener("keydown", (event) => {
    const moves = { [back]: () => position() - 1, [forward]: () => position() + 1, Home: () => 0, End: () => length() - 1 };
    if (event.target !== target || !Object.hasOwn(moves, event.key) || !length()) return;
    event.preventDefault();
    go(Math.max(0, Math.min(length() - 1, moves[event.key]())));
  });
}
