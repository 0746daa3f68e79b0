// Draws a simulated run's timeline from the data of timeline.py. Times are in cycles.
// Names are the user's, so they only ever become text nodes.

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("run").textContent);
const [plot, tip, cursor] = ["plot", "tip", "cursor"].map(byId);
const canvas = plot.querySelector("canvas");
const styleOf = (name) => getComputedStyle(plot).getPropertyValue(`--${name}`).trim();

const LANE = parseInt(styleOf("lane")); // Pixels.
const PALE = 0.3; // The opacity of a wait.
const LEAST_CYCLES = 20; // In view.
const FEW_LANES = 40; // Up to this many, all are shown at first.
const END = run.cycles * (run.isAborted ? 1.04 : 1); // With room for the waits that never end.
const PARTS = {
  compute: "compute",
  dram: "DRAM",
  stream: "stream",
  startup: "channel start-up",
  dispatch: "dispatch and commands",
  reconfiguration: "reconfiguration",
  other: "waiting until the end",
};
const HUES = Object.keys(PARTS);

// A paint is a hue, solid or pale. In a stack of them, work is at the bottom.
const labels = run.labels.map(([state, root, part, isWait]) => {
  const hue = part === "commands" ? "dispatch" : !part || part in PARTS ? part : "other";
  const paint = hue ? HUES.indexOf(hue) + (isWait ? HUES.length : 0) : -1;
  return { state, root, hue, isWait, paint };
});
const PAINTS = 2 * HUES.length;

let view = { from: 0, to: END };
let shown = [];

function make(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

async function unpack() {
  const bytes = Uint8Array.from(atob(run.spans), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const words = new Uint32Array(await new Response(stream).arrayBuffer());
  let at = 0;
  for (const lane of run.lanes) {
    let end = 0;
    lane.ends = Float64Array.from(words.subarray(at, (at += lane.count)), (n) => (end += n));
    lane.labels = words.subarray(at, (at += lane.count));
  }
}

// The first span that ends after `time`.
function spanAt(lane, time) {
  let [low, high] = [0, lane.count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lane.ends[middle] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

function forSpans(lane, from, to, visit) {
  for (let n = spanAt(lane, from), start = from; n < lane.count && start < to; n++) {
    const end = Math.min(lane.ends[n], to);
    visit(labels[lane.labels[n]], end - start);
    start = end;
  }
}

// The time that the pixel `x` of a lane stands for: its own, or else whole grains.
function cellAt(lane, x) {
  const pixel = (view.to - view.from) / canvas.width;
  const time = view.from + Math.floor(x) * pixel;
  if (!lane.grain) return [time, time + pixel];
  const width = Math.ceil(pixel / lane.grain) * lane.grain;
  const from = Math.floor(time / width) * width;
  return [from, Math.min(from + width, run.cycles)];
}

const isPastEnd = (x) => view.from + (x / canvas.width) * (view.to - view.from) >= run.cycles;

function pixelOf(hue, opacity) {
  const channels = styleOf(hue).match(/\w\w/g).map((digits) => parseInt(digits, 16));
  return new Uint32Array(Uint8Array.of(...channels, 255 * opacity).buffer)[0];
}

// Each column of pixels is a stack of what its time went on.
function drawLanes() {
  const { width, height } = canvas;
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = [1, PALE].flatMap((opacity) => HUES.map((hue) => pixelOf(hue, opacity)));
  const stuck = pixelOf("fault", 1);
  const cycles = new Float64Array(PAINTS);
  const add = (label, count) => label.paint >= 0 && (cycles[label.paint] += count);
  shown.forEach((lane, row) => {
    const bottom = (row + 1) * LANE - 2;
    for (let x = 0; x < width; x++) {
      if (isPastEnd(x)) {
        for (let y = 0; lane.waits && y < LANE - 2; y++) {
          if ((x + y) % 5 < 2) pixels[(bottom - y) * width + x] = stuck;
        }
        continue;
      }
      const [from, to] = cellAt(lane, x);
      cycles.fill(0);
      forSpans(lane, from, to, add);
      for (let paint = 0, y = 0, sum = 0; paint < PAINTS; paint++) {
        sum += cycles[paint];
        const top = Math.round((sum / (to - from)) * (LANE - 2));
        for (; y < top; y++) pixels[(bottom - y) * width + x] = colours[paint];
      }
    }
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// With enough digits to tell apart times that differ by `step`.
function timeText(cycles, step = cycles / 100) {
  const seconds = Math.max(cycles, step) / run.clockHz;
  const [scale, unit] = seconds >= 1e-3 ? [1e3, "ms"] : seconds >= 1e-6 ? [1e6, "us"] : [1e9, "ns"];
  const digits = -Math.floor(Math.log10((step / run.clockHz) * scale) + 1e-9);
  return `${((cycles / run.clockHz) * scale).toFixed(Math.min(Math.max(digits, 0), 9))} ${unit}`;
}

function drawAxis() {
  const perPixel = (view.to - view.from) / canvas.width;
  const least = (110 * perPixel) / run.clockHz;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= least) * power * run.clockHz;
  const ticks = [];
  for (let n = Math.ceil(view.from / step); n * step < view.to - 50 * perPixel; n++) {
    const tick = make("span", n ? timeText(n * step, step) : "0");
    tick.style.left = `${(n * step - view.from) / perPixel}px`;
    ticks.push(tick);
  }
  byId("axis").replaceChildren(...ticks);
}

let isDrawDue = false;

function draw() {
  drawAxis();
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    drawLanes();
  });
}

function show(from, length) {
  length = Math.min(Math.max(length, LEAST_CYCLES), END);
  from = Math.min(Math.max(from, 0), END - length);
  view = { from, to: from + length };
  draw();
}

// The time at `anchor`, a share of the width, stays where it is.
function zoom(factor, anchor = 0.5) {
  const before = view.to - view.from;
  const length = Math.max(before * factor, LEAST_CYCLES);
  show(view.from + (before - length) * anchor, length);
}

const pan = (share) => show(view.from + share * (view.to - view.from), view.to - view.from);
const reset = () => show(0, END);

function layOut() {
  shown = run.lanes.filter((lane) => !lane.isInner || byId("inner").checked);
  const names = shown.map((lane) => {
    const name = make("div", lane.name, lane.fifo && make("b", lane.fifo));
    name.dataset.fifo = lane.fifo;
    name.onpointermove = (event) => showTip(event, lane, lane.totals.map((x) => make("div", x)));
    return name;
  });
  byId("names").replaceChildren(...names);
  canvas.height = shown.length * LANE;
  canvas.style.height = `${canvas.height}px`;
  canvas.width = Math.max(plot.clientWidth, 1);
  draw();
}

function keyOf(hue, isWait = false) {
  const key = make("i");
  key.className = "key";
  Object.assign(key.style, { background: hue && `var(--${hue})`, opacity: isWait ? PALE : 1 });
  return key;
}

function describe(label, prefix) {
  const root = label.root && `; root cause: ${label.root}`;
  return make("div", keyOf(label.hue, label.isWait), `${prefix}${label.state}${root}`);
}

function linesAt(lane, x) {
  if (isPastEnd(x)) return [make("div", lane.waits ? `waits for ${lane.waits}` : "the end")];
  const [from, to] = cellAt(lane, x);
  const totals = new Map();
  forSpans(lane, from, to, (label, count) => totals.set(label, (totals.get(label) ?? 0) + count));
  const ranked = [...totals].sort((a, b) => b[1] - a[1]).slice(0, 5);
  const when = (start, end) => {
    const length = `${timeText(end - start)} (${Math.round(end - start)} cycles)`;
    return `${length} from ${start ? timeText(start, Math.min(end - start, start) / 10) : 0}`;
  };
  if (ranked.length === 1 && !lane.grain) {
    const n = spanAt(lane, from);
    return [describe(ranked[0][0], ""), make("small", when(lane.ends[n - 1] ?? 0, lane.ends[n]))];
  }
  const share = (count) => `${Math.round((100 * count) / (to - from))}% `;
  const finer = lane.grain ? "; only totals are kept here, and --trace has every span" : "";
  return [
    ...ranked.map(([label, count]) => describe(label, share(count))),
    make("small", `of ${when(from, to)}${finer}`),
  ];
}

function showTip({ clientX, clientY }, lane, lines) {
  tip.replaceChildren(make("b", lane.name, lane.fifo && `, ${lane.fifo}`), ...lines);
  tip.hidden = false;
  const { clientWidth, clientHeight } = document.documentElement;
  const fits = clientY + 16 + tip.offsetHeight < clientHeight;
  tip.style.left = `${Math.max(Math.min(clientX + 12, clientWidth - tip.offsetWidth - 4), 0)}px`;
  tip.style.top = `${fits ? clientY + 16 : clientY - 8 - tip.offsetHeight}px`;
}

const xOf = (event) => event.clientX - canvas.getBoundingClientRect().left;

function point(event) {
  const lane = shown[Math.floor((event.clientY - canvas.getBoundingClientRect().top) / LANE)];
  const x = xOf(event);
  tip.hidden = cursor.hidden = !lane || x < 0 || x >= canvas.width;
  if (cursor.hidden) return;
  cursor.style.left = `${x}px`;
  showTip(event, lane, linesAt(lane, x));
}

const KEYS = {
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
  ArrowLeft: () => pan(-0.2),
  ArrowRight: () => pan(0.2),
  0: reset,
};

function listen() {
  let dragged = 0;
  plot.onpointerdown = (event) => {
    dragged = event.clientX;
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointermove = (event) => {
    if (plot.hasPointerCapture(event.pointerId)) pan((dragged - event.clientX) / canvas.width);
    dragged = event.clientX;
    point(event);
  };
  plot.onpointerleave = byId("names").onpointerleave = () => (tip.hidden = cursor.hidden = true);
  const wheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    pan((event.deltaX * pixels) / canvas.width);
    zoom(2 ** ((event.deltaY * pixels) / 200), xOf(event) / canvas.width);
    point(event);
  };
  plot.addEventListener("wheel", wheel, { passive: false });
  document.onkeydown = (event) => {
    if (!(event.key in KEYS) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    tip.hidden = true;
    KEYS[event.key]();
  };
  // A FIFO lights up wherever it is shown.
  document.onpointerover = (event) => {
    const fifo = event.target.closest?.("[data-fifo]")?.dataset.fifo;
    for (const node of document.querySelectorAll("[data-fifo]")) {
      node.classList.toggle("chosen", Boolean(fifo) && node.dataset.fifo === fifo);
    }
  };
  byId("in").onclick = KEYS["+"];
  byId("out").onclick = KEYS["-"];
  byId("whole").onclick = plot.ondblclick = reset;
  byId("work").onclick = () => show(run.dispatchEnd, END - run.dispatchEnd);
  byId("inner").onchange = window.onresize = layOut;
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
}

await unpack();
const used = HUES.filter((hue) => labels.some((label) => label.hue === hue));
byId("legend").append(...used.map((hue) => make("span", keyOf(hue, hue === "other"), PARTS[hue])));
if (run.isAborted) {
  const hatched = keyOf("");
  hatched.classList.add("stuck");
  byId("legend").append(make("span", hatched, "still waiting at the fault"));
}
byId("inner").checked = run.lanes.length <= FEW_LANES;
byId("work").hidden = !run.dispatchEnd;
listen();
layOut();
