// Draws each <canary-chart> with plotly.js. `figures.py` writes the element, and says what its figure may hold.
// The drawing is in a shadow tree, so a page that refreshes itself compares only the figures.

const DARK = matchMedia("(prefers-color-scheme: dark)");
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false, typesetMath: false };
const COLOR = /color$/;
let library, sheet;

async function loadLibrary() {
  const source = document.getElementById("chart-library");
  const script = document.createElement("script");
  if (source.dataset.packed) {
    const bytes = Uint8Array.from(atob(source.dataset.packed), (letter) => letter.charCodeAt(0));
    const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    script.textContent = await new Response(unpacked).text();
    document.head.append(script);
  } else {
    script.src = source.content;
    await new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror })));
  }
  return window.Plotly;
}

function ownStyles() {
  const copy = new CSSStyleSheet();
  const rules = document.getElementById("plotly.js-style-global").sheet.cssRules;
  copy.replaceSync([...rules].map((rule) => rule.cssText).join(""));
  return copy;
}

function part(className, hidden = false) {
  return Object.assign(document.createElement("div"), { className, hidden });
}

const parsedSteps = new Map();

function stepsNamed(id) {
  if (!parsedSteps.has(id)) parsedSteps.set(id, JSON.parse(document.getElementById(id).textContent));
  return parsedSteps.get(id);
}

// It sends "chart-point" on hover, "chart-open" on a click and "chart-span" after a drag.
class Chart extends HTMLElement {
  plot = part("chart-plot");
  #tip = part("chart-tip", true);
  #dot = part("chart-dot", true);
  #states = this.attachInternals().states;
  #near = new IntersectionObserver((seen) => seen.some((each) => each.isIntersecting) && this.#begin(), {
    rootMargin: "300px",
  });
  #size = new ResizeObserver(() => this.clientWidth !== this.#width && this.#draw());
  #redraw = () => this.#draw();
  #hide = () => this.hideTip();
  #width;

  get steps() {
    return this.dataset.steps && stepsNamed(this.dataset.steps);
  }

  connectedCallback() {
    if (!this.shadowRoot) {
      // A screen reader gets the element's label, and not the many parts of the drawing.
      this.plot.ariaHidden = "true";
      this.attachShadow({ mode: "open" }).append(this.plot, this.#dot, this.#tip);
      this.shadowRoot.adoptedStyleSheets = [(sheet ??= ownStyles())];
    }
    if (this.dataset.steps) this.#near.observe(this);
    else this.#begin();
  }

  disconnectedCallback() {
    this.#near.disconnect();
    this.#size.disconnect();
    DARK.removeEventListener("change", this.#redraw);
    removeEventListener("scroll", this.#hide);
    window.Plotly?.purge(this.plot);
  }

  showTip(trace, index) {
    const { xaxis, yaxis } = this.plot._fullLayout;
    const x = xaxis._offset + xaxis.d2p(trace.x[index]);
    const below = trace.type === "bar" ? this.plot.data.slice(0, this.plot.data.indexOf(trace)) : [];
    const value = below.reduce((sum, each) => sum + each.y[index], trace.y[index]);
    const within = Math.min(Math.max(yaxis.d2p(value), 0), yaxis._length);
    const y = yaxis._offset + (trace.yaxis ? 0 : within);
    const time = trace.x === this.steps?.x ? this.steps.labels[index] : "";
    this.#tip.textContent = [trace.name, time, trace.tips[index]].filter(Boolean).join("\n");
    this.#tip.hidden = this.#dot.hidden = false;
    Object.assign(this.#dot.style, { left: `${x}px`, top: `${y}px` });
    const [box, tip] = [this.getBoundingClientRect(), this.#tip.getBoundingClientRect()];
    const left = Math.min(box.left + x - tip.width / 2, document.documentElement.clientWidth - tip.width - 4);
    const above = box.top + y - tip.height - 12;
    Object.assign(this.#tip.style, { left: `${Math.max(left, 4)}px`, top: `${above < 4 ? box.top + y + 14 : above}px` });
  }

  hideTip() {
    this.#tip.hidden = this.#dot.hidden = true;
  }

  #begin() {
    this.#near.disconnect();
    this.#size.observe(this);
    DARK.addEventListener("change", this.#redraw);
    addEventListener("scroll", this.#hide, { passive: true });
  }

  #color(variable) {
    this.#dot.style.color = `var(${variable})`;
    return getComputedStyle(this.#dot).color;
  }

  async #draw() {
    this.#width = this.clientWidth;
    const Plotly = await (library ??= loadLibrary()).catch(() => void (library = undefined));
    if (!Plotly) return this.#states.add("failed");
    if (!this.isConnected || !this.clientWidth) return;
    const colored = (key, value) => (COLOR.test(key) ? this.#color(value) : value);
    const { data, layout } = JSON.parse(this.dataset.figure, colored);
    for (const trace of data) {
      trace.x ??= this.steps.x;
      trace.hoverinfo = trace.tips ? "none" : "skip";
    }
    Object.assign(layout, {
      width: this.clientWidth,
      height: this.clientHeight,
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(this).fontFamily, size: 11, color: this.#color("--muted") },
    });
    // A finger that drags means to scroll.
    if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
    const isNew = !this.plot.on;
    const drawn = Plotly.react(this.plot, data, layout, CONFIG);
    if (isNew) this.#listen();
    await drawn;
    // The library measures text in a drawing of its own, off the screen.
    document.getElementById("js-plotly-tester")?.setAttribute("aria-hidden", "true");
    this.#states.delete("failed");
    this.#states.add("drawn");
  }

  #listen() {
    const send = (name, detail) => this.dispatchEvent(new CustomEvent(name, { bubbles: true, detail }));
    const pointOf = ({ points: [point] }) => ({ trace: point.data, index: point.pointNumber });
    this.plot.on("plotly_hover", (event) => {
      const point = pointOf(event);
      this.showTip(point.trace, point.index);
      this.plot.classList.toggle("on-link", Boolean(point.trace.link));
      send("chart-point", point);
    });
    this.plot.on("plotly_unhover", () => {
      this.hideTip();
      this.plot.classList.remove("on-link");
      send("chart-point", null);
    });
    this.plot.on("plotly_click", (event) => send("chart-open", pointOf(event)));
    this.plot.on("plotly_selected", (event) => event?.range?.x && send("chart-span", event.range.x));
  }
}

customElements.define("canary-chart", Chart);
