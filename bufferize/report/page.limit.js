// The memory limit, and what stands in the way of a lower one.

function showLimit(limit) {
  if (!limit) return;
  const { refusal, limits, lowest, settings } = limit;
  byId("limited").hidden = false;
  byId("limited").classList.toggle("refused", Boolean(refusal));
  byId("limit-title").textContent = `The limit of ${limits} ${refusal ? "is refused. This page shows the lowest plan instead" : "is met"}`;
  const parts = refusal ? [element("p", "", `${refusal}.`)] : [];
  const notes = settings.map((text) => element("p", "setting", text));
  if (!lowest) return byId("limit").append(...parts, element("p", "", "The lowest plan found allocates nothing."));
  const idle = lowest.peak_bytes - lowest.live_bytes;
  const held = `. The buffers below hold it there${idle ? `, with ${count(idle)} idle bytes beside them` : ""}.`;
  const lead = element("p", "", "The lowest peak found is ", element("b", "", `${count(lowest.peak_bytes)} bytes`), ", in ", link(lowest.site, "limit"), held);
  byId("limit").append(...parts, lead, ...notes, liveBuffers(lowest, "limit"));
}
