// The front of `explore --pareto`, as a chart and as a table.

function showFront(front) {
  if (!front) return byId("front").append(element("p", "empty", "A replayed plan has no alternatives."));
  const { plans, given, proved, runs } = front;
  const listed = plans.some((plan) => plan.is_shown) ? plans : [...plans, given];
  const verdict = proved ? "proved to be the whole front." : `from ${counted(runs, "further run")}. --runs sets how many.`;
  byId("front-note").textContent = `${counted(plans.length, "plan")}, ${verdict}`;
  const label = (index) => (index < plans.length ? `${index + 1}` : "beaten");
  const rows = listed.map((plan, index) => {
    const name = button("link", () => select(index), label(index), plan.is_shown ? " (shown)" : "");
    const [peak, arithmetic, ...others] = Object.values(plan.figures).map(count);
    const figures = [peak, arithmetic, plan.added, ...others].map((figure) => element("td", "figure", figure));
    return Object.assign(element("tr", "", element("td", "", name), ...figures), { onclick: name.onclick });
  });
  byId("points").append(table(["plan", "peak", "arithmetic", "added", "copied", "in tiles", "extra ops"], rows));
  let selected;
  function select(index) {
    selected = index;
    rows.forEach((row, other) => row.classList.toggle("picked", other === index));
    showChanges(listed[index]);
    // Plotly may still be handling the click.
    setTimeout(() => byId("front").data && Plotly.restyle("front", placeOf([listed[selected]], true), 2));
  }
  select(listed.findIndex((plan) => plan.is_shown));
  onArrows(byId("front"), ["ArrowLeft", "ArrowRight"], () => listed.length, () => selected, select);
  const varies = ({ value }) => listed.some((plan) => plan.figures[value] !== given.figures[value]);
  byId("traded").value = [...byId("traded").options].find(varies)?.value ?? "copied_bytes";
  byId("traded").onchange = () => plotFront(plans, given, listed[selected], (plan) => select(listed.findIndex(({ command }) => command === plan.command)));
  byId("traded").onchange();
}

function placeOf(plans, isUpdate) {
  const [x, y] = ["peak_bytes", byId("traded").value].map((key) => plans.map((plan) => plan.figures[key]));
  return isUpdate ? { x: [x], y: [y] } : { x, y };
}

// Plans that fall on one spot share a label.
function numbers(plans) {
  const { x, y } = placeOf(plans);
  const together = (index) => plans.flatMap((_, other) => (x[other] === x[index] && y[other] === y[index] ? [other + 1] : []));
  return plans.map((_, index) => (together(index)[0] === index + 1 ? together(index).join(", ") : ""));
}

function plotFront(plans, given, selected, select) {
  const { value: traded, text: name } = byId("traded").selectedOptions[0];
  const axis = (text, key) => {
    const most = Math.max(10, ...[given, ...plans].map((plan) => plan.figures[key]));
    return { title: { text }, tickformat: "~s", ticksuffix: key.endsWith("bytes") ? "B" : "", range: [-0.08 * most, 1.15 * most] };
  };
  const trace = (label, some, looks) => ({
    name: label,
    ...placeOf(some),
    hovertemplate: `peak %{x:,} bytes<br>${name}: %{y:,}<extra></extra>`,
    ...looks,
  });
  const traces = [
    trace("front", plans, { mode: "lines+markers+text", text: numbers(plans), textposition: "top right", line: { shape: "hv" }, marker: { size: 9 } }),
    trace("shown", [given], { mode: "markers", marker: { size: 16, symbol: "circle-open", color: RED, line: { width: 2 } } }),
    trace("selected", [selected], { mode: "markers", marker: { size: 10, color: "#ffd75e", line: { color: "#000", width: 1.5 } }, hoverinfo: "skip", hovertemplate: "" }),
  ];
  const layout = { xaxis: axis("peak", "peak_bytes"), yaxis: axis(name, traded) };
  Plotly.purge("front");
  plot("front", `Peak against ${name}`, traces, layout, ({ curveNumber, pointIndex }) => select(curveNumber ? given : plans[pointIndex]));
}

function showChanges({ command, changes, more, is_shown }) {
  const lead = changes.length ? "Against the plan shown:" : "It differs from the plan shown only in its layout.";
  byId("differences").replaceChildren(
    element("p", "", element("code", "command", command), data.lacks_flags ? " with the options that this page was made with" : ""),
    element("p", "muted", is_shown ? "This is the plan that the page shows." : lead),
    element("ul", "", ...changes.map(({ site, what }) => element("li", "", link(site, "front"), ` ${what}`))),
    more ? element("p", "muted", `and ${count(more)} more`) : "",
  );
}
