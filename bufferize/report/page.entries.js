// The entries of `explain`, the rewrites, and what was done for a lower peak.

let clickedEntry;

function entryDetails(entry) {
  const { suggestion, alternatives } = entry;
  const sites = Object.entries(alternatives[0]?.conflict ?? {}).filter(([, site]) => site);
  const buttons = sites.map(([role, site]) => {
    return button("", () => pick(anchorOf(site.location), "entries"), `${role}: line ${site.location[1]}`);
  });
  const advice = suggestion && `Tested: ${suggestion.change} on line ${suggestion.location[1]}. That saves ` +
    `${bytes(suggestion.saved_copied_bytes)} copied and ${bytes(suggestion.saved_allocated_bytes)} allocated.`;
  const lines = [
    [entry.reason[0].toUpperCase() + entry.reason.slice(1) + "."],
    buttons,
    advice ? [element("b", "", advice)] : [],
    [element("code", "", `${entry.identifier}=${entry.option}`), ` by rule ${entry.rules.join(", ")}`, entry.storage && `; it lies in ${entry.storage}`],
    ...alternatives.slice(1).map((other) => [element("span", "muted", `Also, ${other.text}.`)]),
  ];
  return lines.filter((parts) => parts.length).map((parts) => element("p", "", ...parts));
}

// A large program has thousands, so each gets its details when it is opened.
function showEntries() {
  const filter = byId("filter").value;
  const shown = data.entries.filter((entry) => filter === "all" || entry.kind === filter).map((entry) => {
    const title = element("b", "", `${entry.kind === "copy" ? "copy" : "buffer"} ${bytes(entry.bytes)}`);
    title.title = count(entry.bytes);
    const times = entry.times === 1 ? "" : `, over ${count(entry.times)} times`;
    const summary = element("summary", "", title, ` ${named(entry.site)}${times}`);
    const details = element("details", entry.kind, summary);
    details.dataset.anchor = anchorOf(entry.site.location);
    details.fill = () => details.childElementCount === 1 && details.append(...entryDetails(entry));
    summary.onclick = (event) => {
      if (details.open && clickedEntry !== details) event.preventDefault(); // The page has opened it, not the reader.
      pick(anchorOf(entry.site.location), "entries", entry.kind);
      clickedEntry = details;
    };
    return details;
  });
  byId("entries").replaceChildren(...(shown.length ? shown : [element("p", "empty", "None remain.")]));
}

function markEntries(origin) {
  const all = [...byId("entries").querySelectorAll("details")];
  const own = all.filter((details) => details.classList.toggle("picked", Number(details.dataset.anchor) === picked));
  own.forEach((details) => details.fill());
  byId("entries-note").textContent = picked && !own.length ? `None for line ${picked}.` : "";
  byId("entries").classList.toggle("idle", picked > 0 && !own.length && origin !== "entries");
  if (origin === "entries") return;
  clickedEntry = undefined;
  all.forEach((details) => (details.open = own.includes(details)));
  if (own.length) byId("entries").scrollTop = own[0].offsetTop;
}

function showRewrites() {
  byId("rewritten").hidden = !data.rewrites.length;
  for (const used of data.rewrites) {
    byId("rewrites").append(element("li", "", link(used), ` is rewritten by '${used.rule}'; ${used.saving}`));
  }
}

function showDetours() {
  const names = { tiles: "Tiles", recompute: "Recomputation", reorder: "Order" };
  byId("fitted").hidden = !data.detours.length;
  byId("detours").append(...data.detours.map(({ kind, text, sites, rules }) => {
    const ops = sites.flatMap((site, index) => [index ? "; " : "", link(site, "detours")]);
    const summary = element("summary", "", element("b", "", names[kind]), ` From line ${sites[0].location[1]}: ${text}`);
    summary.onclick = () => pick(anchorOf(sites[0].location), "detours");
    return element("details", kind, summary, element("p", "", ...ops), element("p", "muted", `by rule ${rules.join(", ")}`));
  }));
}

function markDetours(origin) {
  const own = [...byId("detours").children].filter((details, index) => {
    return details.classList.toggle("picked", data.detours[index].sites.some((site) => anchorOf(site.location) === picked));
  });
  if (own.length && origin !== "detours") byId("detours").scrollTop = own[0].offsetTop;
}
