// The decisions around the selected op.

const MOST_NEIGHBOURS = 12;
const classes = new Map(data.decisions.map(([name, op_name, line, options]) => {
  const nodes = options.map(([option, cost, chosen, rules, needed]) => ({ option, cost, chosen, rules, children: needed.map((number) => data.decisions[number][0]) }));
  return [name, { op_name, location: ["", line], nodes }];
}));
const needs = (name) => classes.get(name).nodes.flatMap((node) => node.children);
const decisionsAt = Map.groupBy(classes.keys(), (name) => anchorOf(classes.get(name).location));
const needers = Map.groupBy([...classes.keys()].flatMap((name) => needs(name).map((need) => [need, name])), ([need]) => need);

// The op's classes stand in the middle, what they need on the left, and what needs them on the right.
function showEgraph(origin) {
  const centre = (picked && decisionsAt.get(picked)) || [];
  byId("egraph-note").textContent = centre.length ? `around line ${picked}. A box is a decision, green is chosen, and the numbers are cost units.` : "";
  byId("option-note").textContent = "";
  if (!centre.length) {
    return byId("egraph").replaceChildren(element("p", "empty", picked ? `Line ${picked} has no decisions.` : "Click an op on tensors to see its options."));
  }
  const left = [...new Set(centre.flatMap(needs))].filter((name) => !centre.includes(name));
  const users = centre.flatMap((name) => needers.get(name) ?? []).map(([, user]) => user);
  const right = [...new Set(users)].filter((name) => !centre.includes(name) && !left.includes(name));
  const boxes = new Map();
  const edges = [];
  function box(name) {
    const { op_name, location, nodes } = classes.get(name);
    const made = element("div", "eclass", element("div", "", name));
    if (centre.includes(name)) made.classList.add("centre");
    else made.append(link({ op: op_name, location }, "egraph"));
    for (const node of nodes) {
      const note = `${name}=${node.option} ${node.chosen ? "is" : "is not"} chosen. The search weighs it at ${units(node.cost)}; rules: ${node.rules.join(", ") || "none"}.`;
      const tell = () => (byId("option-note").textContent = note);
      const pill = button(node.chosen ? "enode chosen" : "enode", tell, element("span", "", node.option), element("span", "muted", count(node.cost)));
      made.append(Object.assign(pill, { title: note, onfocus: tell }));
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
  const redraw = () => drawEdges(graph, edges.filter(([, child]) => boxes.has(child)).map(([pill, child]) => [pill, boxes.get(child)]));
  redraw();
  new ResizeObserver(redraw).observe(graph);
  const isChoice = ({ nodes }) => nodes.length > 1 && nodes.some((node) => node.chosen);
  const main = boxes.get(centre.find((name) => isChoice(classes.get(name))) ?? centre[0]);
  byId("egraph").scrollTop = main.offsetTop - 10;
  if (origin === "egraph") main.querySelector("button").focus();
}

function drawEdges(graph, edges) {
  graph.querySelector("svg")?.remove();
  const svg = graph.appendChild(svgElement("svg"));
  entitle(svg, `Which decisions the options around line ${picked} need`);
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
