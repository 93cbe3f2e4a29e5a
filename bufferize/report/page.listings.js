// The input and the output, and the search in each.

const ROW_HEIGHT = 18;
const SPELLINGS = { copy: /^\s*(memref|linalg)\.copy /, allocation: /= memref\.(alloca?|view)\b/ };
const AROUND_AN_OP = /^\s*([}^]|memref\.dealloc|\w+\.yield)/;

// The line of the output that stands for the selection. An op's views and constants may lie far above it.
function mainLine({ lines, anchors }) {
  const own = anchors.flatMap((anchor, index) => (anchor === picked ? [index] : []));
  const indent = (index) => lines[index].search(/\S/);
  const ops = own.filter((index) => !AROUND_AN_OP.test(lines[index]));
  const outermost = (index) => indent(index) <= indent(own.at(-1));
  return own.find((index) => SPELLINGS[sought]?.test(lines[index])) ?? ops.findLast(outermost) ?? own[0] ?? -1;
}

// The text, with each match of the pattern marked.
function marked(text, pattern) {
  return pattern ? text.split(pattern).map((part, position) => (position % 2 ? element("mark", "", part) : part)) : [text];
}

// Only the rows in view exist, so that a listing's length costs nothing.
function listing(id, { lines, anchors }, isCopy, detourOf = () => "") {
  const pane = byId(id);
  const rows = element("div", "rows");
  const extent = element("div", "");
  extent.style.height = `${lines.length * ROW_HEIGHT}px`;
  pane.append(rows, extent);
  let shown = new Map();
  let cursor = -1;
  let pattern; // Of the search.
  let found = -1;
  function row(index) {
    const made = shown.get(index) ?? element("div", "row", ...marked(lines[index], pattern));
    made.dataset.line = index + 1;
    made.dataset.detour = detourOf(index) ?? "";
    made.classList.toggle("picked", picked > 0 && anchors[index] === picked);
    made.classList.toggle("cursor", index === cursor);
    made.classList.toggle("found", index === found);
    made.classList.toggle("copy", isCopy(index));
    made.onclick = () => getSelection().isCollapsed && take(index);
    return made;
  }
  function draw() {
    const first = Math.max(0, Math.floor(pane.scrollTop / ROW_HEIGHT) - 20);
    const length = Math.min(lines.length - first, Math.ceil(pane.clientHeight / ROW_HEIGHT) + 40);
    rows.style.top = `${first * ROW_HEIGHT}px`;
    shown = new Map(Array.from({ length }, (_, offset) => [first + offset, row(first + offset)]));
    rows.replaceChildren(...shown.values());
  }
  function reveal(index) {
    const top = index * ROW_HEIGHT - pane.scrollTop;
    if (top < ROW_HEIGHT || top > pane.clientHeight - 3 * ROW_HEIGHT) pane.scrollTop += top - pane.clientHeight / 2;
  }
  function revealMatch(index, wanted) {
    if (wanted !== pattern) shown = new Map();
    [found, pattern] = [index, wanted];
    if (index >= 0) reveal(index);
    draw();
    const [match, frame] = [shown.get(index)?.querySelector("mark"), pane].map((part) => part?.getBoundingClientRect());
    if (!match) pane.scrollLeft = 0;
    else if (match.left < frame.left + 70 || match.right > frame.right - 20) pane.scrollLeft += match.left - frame.left - frame.width / 3;
  }
  function take(index) {
    cursor = index;
    pick(anchors[index], id);
  }
  function go(index) {
    reveal(index);
    take(index);
  }
  pane.onscroll = draw;
  new ResizeObserver(draw).observe(pane);
  onArrows(pane, ["ArrowUp", "ArrowDown"], () => lines.length, () => cursor, go);
  search(id, lines, revealMatch, go);
  return (origin) => {
    if (origin !== id) {
      cursor = !picked ? -1 : id === "input" ? picked - 1 : mainLine({ lines, anchors });
      if (cursor >= 0) reveal(cursor);
      pane.scrollLeft = 0;
    }
    draw();
  };
}

// A number stands for that line first, and then for each line that contains it.
function search(id, lines, revealMatch, go) {
  const field = byId(id === "input" ? "find" : "find-output");
  const folded = (text) => text.trim().replace(/\s+/g, " ").toLowerCase();
  let texts;
  let pattern;
  let matches = [];
  let position = -1;
  function tell() {
    const total = `${count(matches.length)} ${matches.length === 1 ? "match" : "matches"}`;
    const place = position < 0 ? total : `${count(position + 1)} of ${count(matches.length)}`;
    byId(`${id}-matches`).textContent = folded(field.value) && (matches.length ? place : "no match");
  }
  field.oninput = () => {
    const wanted = folded(field.value);
    const line = /^\d+$/.test(wanted) && lines[Number(wanted) - 1] !== undefined ? [Number(wanted) - 1] : [];
    texts ??= lines.map(folded);
    matches = [...new Set([...line, ...texts.flatMap((text, index) => (wanted && text.includes(wanted) ? [index] : []))])];
    pattern = wanted ? new RegExp(`(${wanted.replace(/[^\w ]/g, "\\$&").replaceAll(" ", "\\s+")})`, "i") : undefined;
    position = -1;
    tell();
    revealMatch(matches[0] ?? -1, pattern);
  };
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || !matches.length) return;
    position = (event.shiftKey ? Math.max(position, 0) + matches.length - 1 : position + 1) % matches.length;
    tell();
    go(matches[position]);
    revealMatch(matches[position], pattern);
  };
}

function markOutput() {
  const length = picked && data.output.anchors.filter((anchor) => anchor === picked).length;
  byId("output-note").textContent = !picked ? "" : `Line ${picked} became ${length ? counted(length, "line") : "no code of its own"}.`;
  byId("output").classList.toggle("idle", picked > 0 && !length);
}
