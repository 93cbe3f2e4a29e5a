// The figures at the top, and the selection that the panes share.

function showFigures(figures) {
  function show(id, name, exact, format, isAssumed) {
    const figure = element("div", "", element("dt", "", name), element("dd", "", isAssumed ? "~" : "", format(exact)));
    byId("figures").append(Object.assign(figure, { id, title: count(exact) }));
  }
  const verdict = figures.proved ? "optimal over these rules" : `lower bound ${count(figures.lower_bound)}`;
  for (const [key, name, format] of [
    ["copied_bytes", "copied", bytes],
    ["peak_bytes", "peak", bytes],
    ...(figures.arena_bytes ? [["arena_bytes", "arena", bytes], ["arena_live_bytes", "most live in it", bytes]] : []),
    ["allocated_bytes", "allocated", bytes],
    ["allocations", "allocations", count],
    ["arithmetic_emitted", `scalar ops (${data.added})`, count],
    ["cost", `cost units (${verdict})`, count],
  ]) {
    show(key, name, figures[key], format, figures.assumed.includes(key));
  }
  const spaces = Object.entries(figures.spaces);
  for (const [space, { peak_bytes }] of spaces.some(([name]) => name !== "0") ? spaces : []) {
    show(`space-${space}`, `peak in space ${space}`, peak_bytes, bytes, figures.assumed.includes("peak_bytes"));
  }
  byId("units").textContent = data.units;
  byId("assumed").hidden = !figures.assumed.length;
}

function pick(anchor, origin, kind) {
  picked = anchor;
  sought = kind;
  listings.forEach((show) => show(origin));
  markOutput();
  markEntries(origin);
  markBuffers(origin);
  markDetours(origin);
  showEgraph(origin);
  if (origin === "front") byId("input").scrollIntoView({ block: "nearest" });
}

const copying = new Set(data.entries.filter((entry) => entry.kind === "copy").map((entry) => anchorOf(entry.site.location)));
const detoured = Map.groupBy(data.detours.flatMap(({ kind, sites }) => sites.map((site) => [anchorOf(site.location), kind])), ([anchor]) => anchor);
const listings = [
  listing("input", data.input, (index) => copying.has(index + 1), (index) => [...new Set(detoured.get(data.input.anchors[index])?.map(([, kind]) => kind))].join(" ")),
  listing("output", data.output, (index) => SPELLINGS.copy.test(data.output.lines[index])),
];
if (data.reprinted) byId("input-note").append(" Printed anew, so that its lines are its locations.");
byId("filter").onchange = () => (showEntries(), markEntries());
["limit", "summit", "detours", "rewrites", "entries", "points", "differences"].map(byId).forEach(oneTabStop);
showFigures(data.statistics);
showLimit(data.limit);
startBuffers();
showFront(data.front);
showEntries();
showRewrites();
showDetours();
const first = data.entries.find((entry) => entry.kind === "copy") ?? data.charts[0]?.summit ?? data.entries[0];
pick(first ? anchorOf(first.site.location) : 0, "start", first?.kind);
