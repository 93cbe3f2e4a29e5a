// The input and the output, and the search in each.

const ROW_HEIGHT = 18;

// Only the rows in view exist, so that a listing's length costs nothing.
function listing(id, { lines, anchors }, isCopy, detourOf = () => "") {
  const pane = byId(id);
  const rows = element("div", "rows");
  const extent = element("div", "");
  extent.style.height = `${lines.length * ROW_HEIGHT}px`;
  pane.append(rows, extent);
  let shown = new Map();
  let cursor = -1;
  function row(index) {
    const made = shown.get(index) ?? element("div", "row", lines[index]);
    made.dataset.line = index + 1;
    made.dataset.detour = detourOf(index) ?? "";
    made.classList.toggle("picked", picked > 0 && anchors[index] === picked);
    made.classList.toggle("cursor", index === cursor);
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
  search(id, lines, go);
  return (origin) => {
    if (origin !== id) {
      // An op's views and constants may have been hoisted far above it.
      cursor = !picked ? -1 : id === "input" ? picked - 1 : anchors.lastIndexOf(picked);
      while (id === "output" && cursor > 0 && anchors[cursor - 1] === picked) cursor--;
      if (cursor >= 0) reveal(cursor);
    }
    draw();
  };
}

// A number stands for that line first, and then for each line that contains it.
function search(id, lines, go) {
  const field = byId(id === "input" ? "find" : "find-output");
  const folded = (text) => text.trim().replace(/\s+/g, " ").toLowerCase();
  let texts;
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
    position = -1;
    tell();
  };
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || !matches.length) return;
    position = (event.shiftKey ? Math.max(position, 0) + matches.length - 1 : position + 1) % matches.length;
    tell();
    go(matches[position]);
  };
}

function markOutput() {
  const length = picked && data.output.anchors.filter((anchor) => anchor === picked).length;
  byId("output-note").textContent = !picked ? "" : `Line ${picked} became ${length ? counted(length, "line") : "no code of its own"}.`;
  byId("output").classList.toggle("idle", picked > 0 && !length);
}
