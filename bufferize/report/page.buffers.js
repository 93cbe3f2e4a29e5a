// One function's buffers over time, and those at its peak.

const STORAGE = {
  arena: ["in an arena", "#7fb2e0"],
  own: ["own allocation", "#f2b661"],
  returned: ["returned", "#7cc79b"],
  guest: ["in another buffer", "#eba3a0"],
  argument: ["in a dead argument", "#c3a6de"],
};
const MOST_STEPS = 4000; // A longer chart shows a window of its steps at first.
const WINDOW = 500;
const currentChart = () => data.charts[byId("function").value];
let pickedBuffer;

function described({ site, size, kind, start, end }) {
  return `${named(site)}: ${count(size)} bytes, ${STORAGE[kind][0]}, steps ${start} to ${end}`;
}

function pickBuffer(rectangle) {
  pickedBuffer = rectangle;
  pick(anchorOf(rectangle.site.location), "buffers", "allocation");
}

function bufferTraces(chart) {
  const bars = Object.entries(STORAGE).map(([kind, [name, color]]) => {
    const own = chart.rectangles.filter((rectangle) => rectangle.kind === kind);
    return {
      type: "bar",
      orientation: "h",
      name,
      base: own.map((one) => one.start),
      x: own.map((one) => one.end + 1 - one.start),
      y: own.map((one) => one.offset + one.size / 2),
      width: own.map((one) => one.size),
      hovertext: own.map((one) => plain(described(one))),
      hoverinfo: "text",
      marker: { color, line: { color: "#56708a", width: chart.rectangles.length > 500 ? 0 : 0.4 } },
    };
  });
  const curve = (name, y, line) => ({ name, y, mode: "lines", line: { shape: "hv", width: 1, ...line }, hoverinfo: "skip" });
  const arenas = chart.arenas.some(Boolean) ? [curve("arena", chart.arenas, { color: "#1f5f9f", dash: "dash" })] : [];
  return [...bars, curve("live", chart.live, { color: RED }), curve("allocated", chart.allocated, { color: "#222" }), ...arenas];
}

function arrows({ peak, summit, live }) {
  if (!peak) return [];
  const [first, last] = stepsAround(peak.step, { live });
  const arrow = (step, y, text, color, ay) => {
    const ax = step < (first + last) / 2 ? 70 : -70;
    return { x: step + 0.5, y, text, ax, ay, font: { color }, arrowcolor: color, arrowwidth: 1.5, bgcolor: "white" };
  };
  const top = arrow(peak.step, peak.peak_bytes, `peak ${bytes(peak.peak_bytes)}`, "#222", -18);
  return summit.step === peak.step ? [top] : [top, arrow(summit.step, summit.live_bytes, `most live: ${bytes(summit.live_bytes)}`, RED, 26)];
}

function stepsAround(step, { live }) {
  const first = Math.max(0, Math.min(step - WINDOW / 2, live.length - WINDOW));
  return live.length > MOST_STEPS ? [first, first + WINDOW] : [0, live.length - 1];
}

function showBuffers() {
  const chart = currentChart();
  Plotly.purge("buffers");
  showSummit(chart);
  byId("all-steps").hidden = byId("to-summit").hidden = !(chart?.live.length > MOST_STEPS);
  if (!chart?.summit && !chart?.rectangles.length) {
    return byId("buffers").replaceChildren(element("p", "empty", "Nothing is allocated here."));
  }
  byId("buffers").replaceChildren();
  const low = chart.rectangles.reduce((least, one) => Math.min(least, one.offset), 0);
  const high = chart.rectangles.reduce((most, one) => Math.max(most, one.offset + one.size), chart.summit?.peak_bytes ?? 1);
  plot("buffers", `The buffers of @${chart.function} over time`, bufferTraces(chart), {
    barmode: "overlay",
    xaxis: { title: { text: "step of the plan" }, range: stepsAround(chart.peak?.step ?? 0, chart) },
    yaxis: { title: { text: "offset" }, tickformat: "~s", ticksuffix: "B", range: [low, high + (high - low) * 0.17] },
    annotations: arrows(chart),
  }, ({ curveNumber, pointIndex }) => {
    pickBuffer(chart.rectangles.filter(({ kind }) => kind === Object.keys(STORAGE)[curveNumber])[pointIndex]);
  });
}

function liveBuffers(moment, origin) {
  const rows = moment.buffers.map((buffer) => {
    const [before, after] = buffer.why.split("{}");
    const why = element("div", "why", before, ...(buffer.user ? [link(buffer.user, origin), after] : []));
    const row = element("tr", "", element("td", "figure", count(buffer.bytes)), element("td", "", link(buffer.site, origin, "allocation"), why));
    row.dataset.anchor = anchorOf(buffer.site.location);
    return row;
  });
  return table(["bytes", "made for, and why it is still live"], rows);
}

function showSummit(chart) {
  if (!chart?.peak) return byId("summit").replaceChildren(element("p", "empty", "No buffer counts towards the peak."));
  function part(moment) {
    const sizes = `${count(moment.allocated_bytes)} bytes allocated, ${count(moment.live_bytes)} of them live`;
    const isIdle = moment.live_bytes < moment.allocated_bytes;
    const idle = !isIdle ? "" : chart.arenas[moment.step] ? " An arena is allocated as a whole, and partly idle here." : " The rest waits to be used again.";
    const lead = element("p", "", `Step ${moment.step}, in `, link(moment.site, "summit"), ": ", element("b", "", sizes), ".", idle);
    return element("div", "moment", lead, liveBuffers(moment, "summit"));
  }
  const others = chart.summit.step === chart.peak.step ? [] : [element("h3", "", "Where most bytes are live"), part(chart.summit)];
  byId("summit").replaceChildren(part(chart.peak), ...others);
}

function table(headings, rows) {
  const head = element("tr", "", ...headings.map((text) => element("th", "", text)));
  return element("table", "", element("thead", "", head), element("tbody", "", ...rows));
}

function markBuffers(origin) {
  const isPicked = (one) => picked > 0 && anchorOf(one.site.location) === picked;
  const holder = data.charts.findIndex((chart) => chart.rectangles.some(isPicked));
  if (!["start", "function"].includes(origin) && holder >= 0 && data.charts[holder] !== currentChart()) {
    byId("function").value = holder;
    showBuffers();
  }
  const own = currentChart()?.rectangles.filter(isPicked) ?? [];
  if (origin !== "buffers") [pickedBuffer] = own;
  byId("buffer-note").textContent = pickedBuffer ? described(pickedBuffer) : picked ? `No buffer here is made for line ${picked}.` : "";
  for (const row of byId("summit").querySelectorAll("tbody tr")) row.classList.toggle("picked", Number(row.dataset.anchor) === picked);
  const outline = (one) => ({ type: "rect", x0: one.start, x1: one.end + 1, y0: one.offset, y1: one.offset + one.size, line: { color: "#000", width: 2.5 } });
  // Plotly may still be handling the click.
  setTimeout(() => {
    if (!byId("buffers").querySelector("svg")) return;
    const [first, last] = byId("buffers").layout.xaxis.range;
    const isOutside = origin !== "start" && pickedBuffer && (pickedBuffer.end + 1 < first || pickedBuffer.start > last);
    const moved = isOutside && { "xaxis.range": [-1, 1].map((side) => pickedBuffer.start + (side * (last - first)) / 2) };
    Plotly.relayout("buffers", { shapes: own.map(outline), ...moved });
  });
}

function startBuffers() {
  const rectangles = () => currentChart()?.rectangles ?? [];
  byId("function").append(...data.charts.map((chart, index) => new Option(`@${chart.function}`, index)));
  byId("function").hidden = data.charts.length < 2;
  byId("function").onchange = () => (showBuffers(), markBuffers("function"));
  const showSteps = (range) => Plotly.relayout("buffers", { "xaxis.range": range });
  byId("all-steps").onclick = () => showSteps([0, currentChart().live.length - 1]);
  byId("to-summit").onclick = () => showSteps(stepsAround(currentChart().peak?.step ?? 0, currentChart()));
  onArrows(byId("buffers"), ["ArrowLeft", "ArrowRight"], () => rectangles().length, () => rectangles().indexOf(pickedBuffer),
    (index) => pickBuffer(rectangles()[index]));
  showBuffers();
}
