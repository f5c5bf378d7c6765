// Leads from a point or a span of a chart to its sessions and its explanation, by pointer or by keyboard.

// The pointer crosses other points on its way to the links, so a point is chosen only once it rests there.
const REST_MS = 250;
const chosen = new WeakMap();
let resting, byTouch;

const linesOf = (chart) => (chart.plot.data ?? []).filter((trace) => trace.x === chart.steps.x);
const wallTime = (text) => Date.parse(`${text.replace(" ", "T")}${text.length > 13 ? "" : text.length > 10 ? ":00" : "T00:00"}Z`);

function address(base, parameters) {
  const url = new URL(base, location.href);
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  return url.pathname + url.search;
}

function spanOf(chart, first, last) {
  return { since: chart.steps.bounds[first], until: chart.steps.bounds[last + 1] };
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Fills the line below a chart. Without a `trace`, it is about every line that has a point in the span.
function offer(chart, first, last, trace) {
  const { labels, versions } = chart.steps;
  const figure = chart.closest("figure");
  const span = spanOf(chart, first, last);
  const lines = trace ? [trace] : linesOf(chart).filter((line) => line.y.slice(first, last + 1).some((y) => y !== null));
  const serving = new Set(lines.flatMap((line) => line.version ?? versions.slice(first, last + 1).flat()));
  const words = trace ? [trace.name, labels[first], trace.tips[first]].join(" · ") : `${labels[first]} to ${labels[last + 1]}`;
  const button = (textContent, href) => element("a", { className: "button", textContent, href });
  const named = (word, name, count) => (count > 1 ? `${word} ${name}` : word);
  figure.querySelector(".choice").replaceChildren(
    element("span", { className: "text", textContent: words }),
    ...[...serving].map((version) =>
      button(named("Why?", version, serving.size), address(figure.dataset.why, { version, ...span })),
    ),
    ...lines.map((line) => button(named("Sessions", `of ${line.name}`, lines.length), address(line.link, span))),
    ...(trace ? [] : [button("Zoom in", address(figure.dataset.zoom, span))]),
  );
}

function shade(chart, first, last) {
  const shapes = (chart.plot.layout.shapes ?? []).filter((shape) => shape.name !== "span");
  const { x } = chart.steps;
  const across = { x0: x[first], x1: x[last], yref: "paper", y0: 0, y1: 1 };
  const look = { fillcolor: "rgba(245,197,24,0.25)", line: { color: "rgb(220,174,6)", width: 1 }, layer: "below" };
  if (first !== undefined) shapes.push({ name: "span", type: "rect", ...across, ...look });
  Plotly.update(chart.plot, { selectedpoints: null }, { shapes, selections: [] });
}

function choosePoint(chart, trace, index) {
  if (chosen.get(chart)?.isSpan) shade(chart);
  chosen.set(chart, { line: linesOf(chart).indexOf(trace), index, anchor: index });
  offer(chart, index, index, trace);
}

function chooseSpan(chart, anchor, index) {
  chosen.set(chart, { line: chosen.get(chart)?.line ?? 0, index, anchor, isSpan: true });
  const ends = [Math.min(anchor, index), Math.max(anchor, index)];
  shade(chart, ...ends);
  offer(chart, ...ends);
}

function open(chart, trace, index) {
  location.assign(trace.x === chart.steps.x ? address(trace.link, spanOf(chart, index, index)) : trace.link[index]);
}

addEventListener("pointerdown", (event) => (byTouch = event.pointerType === "touch"), true);

addEventListener("chart-point", ({ target: chart, detail: point }) => {
  clearTimeout(resting);
  if (point?.trace.x !== chart.steps.x) return;
  resting = setTimeout(() => chosen.get(chart)?.isSpan || choosePoint(chart, point.trace, point.index), REST_MS);
});

addEventListener("chart-open", ({ target: chart, detail: { trace, index } }) => {
  // A finger cannot hover, so its tap shows the value and the links.
  if (!byTouch) open(chart, trace, index);
  else if (trace.x === chart.steps.x) choosePoint(chart, trace, index);
});

addEventListener("chart-span", ({ target: chart, detail: ends }) => {
  const times = chart.steps.x.map(wallTime);
  const nearest = (end) => times.reduce((best, time, at) => (Math.abs(time - end) < Math.abs(times[best] - end) ? at : best), 0);
  chooseSpan(chart, ...ends.map(wallTime).map(nearest));
});

addEventListener("keydown", (event) => {
  const chart = event.target;
  if (!chart.matches?.("canary-chart:state(drawn)") || event.altKey || event.ctrlKey || event.metaKey) return;
  const lines = linesOf(chart);
  const state = chosen.get(chart) ?? { line: 0, index: chart.steps.x.length };
  const turn = { ArrowUp: lines.length - 1, ArrowDown: 1 }[event.key] ?? 0;
  const trace = lines[(state.line + turn) % lines.length];
  const known = trace.y.flatMap((y, index) => (y === null ? [] : index));
  const earlier = known.findLast((index) => index < state.index) ?? known[0];
  const later = known.find((index) => index > state.index) ?? known.at(-1);
  const same = known.includes(state.index) ? state.index : earlier;
  const moves = { ArrowLeft: earlier, ArrowRight: later, Home: known[0], End: known.at(-1) };
  const index = (moves[event.key] ?? (turn || ["Escape", "ArrowUp", "Enter"].includes(event.key) ? same : undefined));
  if (index === undefined) return;
  event.preventDefault();
  if (event.key === "Enter" && chosen.has(chart) && !state.isSpan) return open(chart, trace, index);
  if (event.shiftKey && chosen.has(chart)) chooseSpan(chart, state.anchor, index);
  else choosePoint(chart, trace, index);
  chart.showTip(trace, index);
});

addEventListener("focusout", ({ target }) => target.hideTip?.());
