"use strict";
// All text of the input enters the page as text nodes, or through `plain` where Plotly would read markup.
// One thing is selected at a time: an op, known by its first line in the input, its anchor.

const ROW_HEIGHT = 18;
const MOST_NEIGHBOURS = 12;
const STORAGE = {
  arena: ["in an arena", "#7fb2e0"],
  own: ["own allocation", "#f2b661"],
  returned: ["returned", "#7cc79b"],
  guest: ["in another buffer", "#eba3a0"],
  argument: ["in a dead argument", "#c3a6de"],
};
const LAYOUT = {
  margin: { l: 64, r: 16, t: 30, b: 42 },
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
const classes = new Map(Object.entries(data.classes));
const count = (number) => number.toLocaleString("en");
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const anchorAt = (line) => data.input.anchors[line - 1];
const anchorOf = ([, line]) => anchorAt(line);
let picked = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, Math.abs(number))) / 3));
  return `${Number((number / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function showFigures(figures) {
  const verdict = figures.proved ? "optimal over these rules" : `lower bound ${count(figures.lower_bound)}`;
  for (const [name, exact, format] of [
    ["copied", figures.copied_bytes, bytes],
    ["peak", figures.peak_bytes, bytes],
    ["allocated", figures.allocated_bytes, bytes],
    ["allocations", figures.allocations, count],
    [`cost (${verdict})`, figures.cost, count],
  ]) {
    const figure = element("div", "", element("dt", "", name), element("dd", "", format(exact)));
    figure.title = count(exact);
    byId("figures").append(figure);
  }
}

// Only the rows in view exist, so that a listing's length costs nothing.
function listing(id, { lines, anchors }, isCopy) {
  const pane = byId(id);
  const rows = element("div", "rows");
  const extent = element("div", "");
  extent.style.height = `${lines.length * ROW_HEIGHT}px`;
  pane.append(rows, extent);
  let shown = new Map();
  function row(index) {
    const made = shown.get(index) ?? element("div", "row", lines[index]);
    made.dataset.line = index + 1;
    made.classList.toggle("picked", picked > 0 && anchors[index] === picked);
    made.classList.toggle("copy", isCopy(index));
    made.onclick = () => getSelection().isCollapsed && pick(anchors[index], id);
    return made;
  }
  function draw() {
    const first = Math.max(0, Math.floor(pane.scrollTop / ROW_HEIGHT) - 20);
    const length = Math.min(lines.length - first, Math.ceil(pane.clientHeight / ROW_HEIGHT) + 40);
    rows.style.top = `${first * ROW_HEIGHT}px`;
    shown = new Map(Array.from({ length }, (_, offset) => [first + offset, row(first + offset)]));
    rows.replaceChildren(...shown.values());
  }
  pane.onscroll = draw;
  new ResizeObserver(draw).observe(pane);
  return (origin) => {
    // An op's views and constants may have been hoisted far above it.
    const index = anchors.lastIndexOf(picked);
    if (origin !== id && index >= 0) pane.scrollTop = index * ROW_HEIGHT - pane.clientHeight * 0.6;
    draw();
  };
}

function showBuffers() {
  const chart = data.charts[byId("function").value];
  if (!chart?.rectangles.length) {
    Plotly.purge("buffers");
    return byId("buffers").replaceChildren(element("p", "empty", "Nothing is allocated here."));
  }
  byId("buffers").querySelector(".empty")?.remove();
  const traces = Object.entries(STORAGE).map(([kind, [name, color]]) => {
    const own = chart.rectangles.filter((rectangle) => rectangle.kind === kind);
    const isPicked = own.map((one) => anchorAt(one.line) === picked);
    return {
      type: "bar",
      orientation: "h",
      name,
      base: own.map((one) => one.start),
      x: own.map((one) => one.end + 1 - one.start),
      y: own.map((one) => one.offset + one.size / 2),
      width: own.map((one) => one.size),
      customdata: own.map((one) => one.line),
      hovertext: own.map((one) => `${plain(one.op)}, line ${one.line}<br>${count(one.size)} bytes, ${name}`),
      hoverinfo: "text",
      marker: { color, line: { color: isPicked.map((is) => (is ? "#000" : "#56708a")), width: isPicked.map((is) => (is ? 2.5 : 0.4)) } },
    };
  });
  const peak = chart.allocated.reduce((a, b) => Math.max(a, b));
  const time = chart.allocated.indexOf(peak);
  traces.push({ name: "bytes allocated", y: chart.allocated, mode: "lines", line: { shape: "hv", color: "#444", width: 1 }, hoverinfo: "skip" });
  const mark = { x: time, y: peak, text: `peak ${bytes(peak)}`, font: { color: "#b3401a" }, bgcolor: "white", arrowcolor: "#b3401a" };
  Plotly.react("buffers", traces, {
    ...structuredClone(LAYOUT),
    barmode: "overlay",
    uirevision: `function ${byId("function").value}`,
    xaxis: { title: { text: "step of the plan" }, range: [0, chart.allocated.length - 1] },
    yaxis: { title: { text: "offset" }, tickformat: "~s", ticksuffix: "B" },
    annotations: [{ ...mark, ax: time < chart.allocated.length / 2 ? 50 : -50, ay: -16 }],
  }, PLOT_OPTIONS);
  byId("buffers").removeAllListeners("plotly_click");
  byId("buffers").on("plotly_click", ({ points }) => pick(anchorAt(points[0].customdata), "buffers"));
}

function showFront(front, figures) {
  if (!front) return byId("front").append(element("p", "empty", "A replayed plan has no alternatives."));
  const { plans, proved } = front;
  const size = plans.length === 1 ? "One plan is best in both" : `${plans.length} plans`;
  byId("front-note").textContent = `${size}, ${proved ? "proved" : "of those found"}.`;
  const points = { x: plans.map((plan) => plan.peak), y: plans.map((plan) => plan.copied) };
  const axis = (text, values) => {
    const most = Math.max(10, ...values);
    return { title: { text }, tickformat: "~s", ticksuffix: "B", range: [-0.08 * most, 1.15 * most] };
  };
  const hovertemplate = "peak %{x:,} bytes<br>%{y:,} bytes copied<extra></extra>";
  const ring = { size: 16, symbol: "circle-open", color: "#b3401a", line: { width: 2 } };
  Plotly.newPlot("front", [
    { ...points, name: "Pareto front", mode: "lines+markers", line: { shape: "hv" }, marker: { size: 9 }, hovertemplate },
    { x: [figures.peak_bytes], y: [figures.copied_bytes], name: "this plan", mode: "markers", marker: ring, hoverinfo: "skip" },
  ], {
    ...structuredClone(LAYOUT),
    xaxis: axis("peak", [...points.x, figures.peak_bytes]),
    yaxis: axis("copied", [...points.y, figures.copied_bytes]),
  }, PLOT_OPTIONS);
  byId("front").on("plotly_click", ({ points: [point] }) => {
    const { cost, differences, more } = plans[point.pointIndex];
    byId("differences").replaceChildren(
      element("p", "", `Cost ${count(cost)}. `, differences.length ? "Against the cheapest:" : "The cheapest of the front."),
      ...differences.map((one) => element("p", "", element("code", "", `${one.identifier}: ${one.best ?? "–"} → ${one.option ?? "–"}`))),
      more ? element("p", "muted", `and ${count(more)} more`) : "",
    );
  });
}

function entryDetails(entry) {
  const { suggestion, alternatives } = entry;
  const sites = Object.entries(alternatives[0]?.conflict ?? {}).filter(([, site]) => site);
  const buttons = sites.map(([role, site]) => {
    const button = element("button", "", `${role}: line ${site.location[1]}`);
    button.onclick = () => pick(anchorOf(site.location), "entries");
    return button;
  });
  const advice = suggestion && `Tested: ${suggestion.change} on line ${suggestion.location[1]}. That saves ` +
    `${bytes(suggestion.saved_copied_bytes)} copied and ${bytes(suggestion.saved_allocated_bytes)} allocated.`;
  const lines = [
    [entry.reason[0].toUpperCase() + entry.reason.slice(1) + "."],
    buttons,
    advice ? [element("b", "", advice)] : [],
    [element("code", "", `${entry.identifier}=${entry.option}`), ` by rule ${entry.rules.join(", ")}`, entry.storage && `; it lies in ${entry.storage}`],
    ...alternatives.slice(1).map((other) => [element("span", "muted", `${other.option}: ${other.obstacle || `changes the cost by ${other.tested ? "" : "about "}${count(other.extra_cost)}`}`)]),
  ];
  return lines.filter((parts) => parts.length).map((parts) => element("p", "", ...parts));
}

function showEntries() {
  const filter = byId("filter").value;
  const shown = data.entries.filter((entry) => filter === "all" || entry.kind === filter).map((entry) => {
    const title = element("b", "", `${entry.kind === "copy" ? "copy" : "buffer"} ${bytes(entry.bytes)}`);
    const times = entry.times === 1 ? "" : `, over ${count(entry.times)} times`;
    const summary = element("summary", "", title, ` ${entry.site.op}, line ${entry.site.location[1]}${times}`);
    const details = element("details", entry.kind, summary, ...entryDetails(entry));
    details.dataset.anchor = anchorOf(entry.site.location);
    summary.onclick = () => pick(anchorOf(entry.site.location), "entries");
    return details;
  });
  byId("entries").replaceChildren(...(shown.length ? shown : [element("p", "empty", "None remain.")]));
}

function markEntries(origin) {
  const all = [...byId("entries").querySelectorAll("details")];
  const own = all.filter((details) => details.classList.toggle("picked", Number(details.dataset.anchor) === picked));
  if (origin === "entries" || !own.length) return;
  all.forEach((details) => (details.open = own.includes(details)));
  byId("entries").scrollTop = own[0].offsetTop;
}

// The op's classes stand in the middle, what they need on the left, and what needs them on the right.
function showEgraph() {
  const needs = (name) => classes.get(name).nodes.flatMap((node) => node.children);
  const names = [...classes.keys()].filter((name) => classes.get(name).kind !== "reach");
  const centre = names.filter((name) => anchorOf(classes.get(name).location) === picked);
  byId("egraph-note").textContent = centre.length ? `around line ${picked}. A box is a decision, and green is chosen.` : "";
  if (!centre.length) return byId("egraph").replaceChildren(element("p", "empty", "Click an op on tensors to see its options."));
  const left = names.filter((name) => !centre.includes(name) && centre.some((own) => needs(own).includes(name)));
  const right = names.filter((name) => !centre.includes(name) && !left.includes(name) && needs(name).some((need) => centre.includes(need)));
  const boxes = new Map();
  const edges = [];
  function box(name) {
    const { op_name, location, nodes } = classes.get(name);
    const made = element("div", "eclass", element("div", "", name));
    if (centre.includes(name)) made.classList.add("centre");
    else made.onclick = () => pick(anchorOf(location));
    if (!centre.includes(name)) made.append(element("div", "muted", `${op_name}, line ${location[1]}`));
    for (const node of nodes) {
      const pill = element("div", node.chosen ? "enode chosen" : "enode", node.option, element("span", "muted", count(node.cost)));
      pill.title = `rules: ${node.rules.join(", ") || "none"}`;
      made.append(pill);
      edges.push(...node.children.filter((child) => centre.includes(name) || centre.includes(child)).map((child) => [pill, child]));
    }
    boxes.set(name, made);
    return made;
  }
  function column(members) {
    const shown = members === centre ? members : members.slice(0, MOST_NEIGHBOURS);
    const more = members.length - shown.length;
    return element("div", "column", ...shown.map(box), more ? element("div", "muted", `and ${count(more)} more`) : "");
  }
  const graph = element("div", "graph", ...[left, centre, right].filter((members) => members.length).map(column));
  byId("egraph").replaceChildren(graph);
  drawEdges(graph, edges.filter(([, child]) => boxes.has(child)).map(([pill, child]) => [pill, boxes.get(child)]));
  const isChoice = ({ nodes }) => nodes.length > 1 && nodes.some((node) => node.chosen);
  byId("egraph").scrollTop = boxes.get(centre.find((name) => isChoice(classes.get(name))) ?? centre[0]).offsetTop - 10;
}

function drawEdges(graph, edges) {
  const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = graph.appendChild(svgElement("svg"));
  const origin = graph.getBoundingClientRect();
  for (const [pill, box] of edges) {
    const [own, from, to] = [pill.parentNode, pill, box].map((part) => part.getBoundingClientRect());
    const [leaves, enters] = [to.left > own.right ? 1 : -1, to.right < own.left ? 1 : -1];
    const [x1, y1] = [(leaves > 0 ? own.right : own.left) - origin.left, from.top + from.height / 2 - origin.top];
    const [x2, y2] = [(enters > 0 ? to.right : to.left) - origin.left, to.top + 11 - origin.top];
    const path = svg.appendChild(svgElement("path"));
    const head = `m${5 * enters},-3 L${x2},${y2} l${5 * enters},3`;
    path.setAttribute("d", `M${x1},${y1} C${x1 + 22 * leaves},${y1} ${x2 + 22 * enters},${y2} ${x2},${y2} ${head}`);
    path.classList.toggle("chosen", pill.classList.contains("chosen"));
  }
}

function pick(anchor, origin) {
  picked = anchor;
  listings.forEach((show) => show(origin));
  markEntries(origin);
  showEgraph();
  const holder = data.charts.findIndex((chart) => chart.rectangles.some((one) => anchorAt(one.line) === picked));
  if (holder >= 0) byId("function").value = holder;
  // Plotly may still be handling the click.
  setTimeout(showBuffers);
}

function find(text) {
  const { lines, anchors } = data.input;
  const matches = anchors.filter((anchor, index) => anchor && (/^\d+$/.test(text) ? index + 1 === Number(text) : lines[index].includes(text)));
  byId("find").setCustomValidity(matches.length ? "" : "No op matches.");
  if (byId("find").reportValidity()) pick(matches.find((anchor) => anchor > picked) ?? matches[0]);
}

function showRewrites() {
  byId("rewritten").hidden = !data.rewrites.length;
  for (const used of data.rewrites) {
    const button = element("button", "", `line ${used.location[1]}: ${used.rule}`);
    button.onclick = () => pick(anchorOf(used.location));
    byId("rewrites").append(element("li", "", button, ` rewrites '${used.op}'; ${used.saving}`));
  }
}

const copying = new Set(data.entries.filter((entry) => entry.kind === "copy").map((entry) => anchorOf(entry.site.location)));
const listings = [
  listing("input", data.input, (index) => copying.has(index + 1)),
  listing("output", data.output, (index) => /^\s*memref\.copy /.test(data.output.lines[index])),
];
if (data.reprinted) byId("input-note").append(" Printed anew, so that its lines are its locations.");
byId("function").append(...data.charts.map((chart, index) => new Option(`@${chart.function}`, index)));
byId("function").hidden = data.charts.length < 2;
byId("function").onchange = showBuffers;
byId("filter").onchange = () => (showEntries(), markEntries());
byId("find").addEventListener("keydown", (event) => event.key === "Enter" && find(event.target.value));
showFigures(data.statistics);
showFront(data.front, data.statistics);
showEntries();
showRewrites();
const first = data.entries.find((entry) => entry.kind === "copy") ?? data.entries[0];
pick(first ? anchorOf(first.site.location) : 0);
