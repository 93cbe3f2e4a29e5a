"use strict";
// All text of the input enters the page as text nodes, or through `plain` where Plotly would read markup.
// One thing is selected at a time: an op, known by its first line in the input, its anchor.

const RED = "#b3401a";
const LAYOUT = {
  margin: { l: 64, r: 16, t: 30, b: 46 },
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
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const anchorOf = ([, line]) => data.input.anchors[line - 1] ?? 0;
const named = ({ op, location }) => `${op}, line ${location[1]}`;
const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
let picked = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function button(className, action, ...children) {
  return Object.assign(element("button", className, ...children), { onclick: action });
}

function link(site, origin) {
  return button("link", () => pick(anchorOf(site.location), origin), named(site));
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
  const chart = await Plotly.newPlot(id, traces, { ...structuredClone(LAYOUT), ...layout }, PLOT_OPTIONS);
  [...chart.querySelectorAll("svg"), byId("js-plotly-tester")].forEach((svg, layer) => {
    entitle(svg, svg.closest("[data-title]")?.dataset.title ?? title);
    if (layer) svg.setAttribute("aria-hidden", "true");
  });
  chart.on("plotly_click", ({ points }) => onClick(points[0]));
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
