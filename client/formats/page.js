"use strict";
// Draws the chart and the flame graph. A job's text only ever becomes a text node. This file must stay ASCII.

const SVG = "http://www.w3.org/2000/svg";

function add(parent, name, attributes = {}, text = "") {
  const inSvg = name === "svg" || parent instanceof SVGElement;
  const child = inSvg ? document.createElementNS(SVG, name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) child.setAttribute(key, value);
  child.textContent = text;
  return parent.appendChild(child);
}

function size(bytes) {
  const unit = Math.max(0, Math.min(5, Math.floor(Math.log2(bytes || 1) / 10)));
  const amount = bytes / 1024 ** unit;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][unit]}`;
}

function clock(seconds, span) {
  const day = span > 43200 ? { month: "short", day: "numeric" } : {};
  const second = span < 600 ? { second: "2-digit" } : {};
  const parts = { ...day, hour: "2-digit", minute: "2-digit", ...second, hourCycle: "h23" };
  return new Date(seconds * 1000).toLocaleString([], parts);
}

// A far limit would flatten the curve, and a long projection would squeeze it, so neither is always shown whole.
function chartRange(series, points) {
  const [first, last] = [points[0], points.at(-1)];
  const seen = Math.max(last.time - first.time, 1);
  const peak = Math.max(...points.map((point) => point.high), 1024);
  const rate = series.growth?.bytes_per_second ?? 0;
  const ceiling = Number(series.ceiling_bytes) || Number(series.limit_bytes);
  const reachesLimit = rate > 0 && series.seconds_left <= 12 * seen;
  const ahead = reachesLimit ? series.seconds_left : rate > 0 ? seen : 0;
  const projected = reachesLimit ? ceiling : last.low + rate * ahead;
  const showsLimit = ceiling > 0 && ceiling <= 4 * Math.max(peak, projected);
  const top = 1.12 * Math.max(peak, projected, showsLimit ? ceiling : 0);
  return { start: first.time, span: seen + ahead, top, ahead, projected, ceiling, showsLimit, reachesLimit };
}

function drawAxes(svg, range, x, y) {
  const [left, right] = [x(range.start), x(range.start + range.span)];
  const byteStep = 2 ** Math.ceil(Math.log2(range.top / 5));
  for (let bytes = 0; bytes <= range.top; bytes += byteStep) {
    add(svg, "path", { class: "grid", d: `M${left},${y(bytes)}H${right}` });
    add(svg, "text", { x: left - 8, y: y(bytes) + 4, "text-anchor": "end" }, size(bytes));
  }
  const least = (range.span * 110) / (right - left);
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
  const step = steps.find((seconds) => seconds >= least) ?? 86400 * Math.ceil(least / 86400);
  for (let time = Math.ceil(range.start / step) * step; time <= range.start + range.span; time += step) {
    add(svg, "text", { x: x(time), y: y(0) + 18, "text-anchor": "middle" }, clock(time, range.span));
  }
}

function drawChart(holder, series) {
  holder.replaceChildren();
  const points = series.points.map((point) => ({
    time: Date.parse(point.time) / 1000,
    low: Number(point.low_bytes),
    high: Number(point.high_bytes),
  }));
  if (points.length < 2) return add(holder, "p", { class: "aside" }, "It has not been watched for long enough.");

  const range = chartRange(series, points);
  const [left, right, bottom] = [64, holder.clientWidth - 16, 200];
  const x = (time) => left + ((time - range.start) / range.span) * (right - left);
  const y = (bytes) => bottom * (1 - bytes / range.top);
  const svg = add(holder, "svg", { height: bottom + 24, role: "img", "aria-label": "Memory over time" });
  drawAxes(svg, range, x, y);

  const last = points.at(-1);
  const lows = points.map((point) => `${x(point.time)},${y(point.low)}`);
  const highs = points.map((point) => `${x(point.time)},${y(point.high)}`);
  add(svg, "path", { class: "area", d: `M${left},${bottom}L${highs.join("L")}V${bottom}Z` });
  add(svg, "path", { class: "band", d: `M${highs.join("L")}L${lows.toReversed().join("L")}Z` });
  add(svg, "path", { class: "memory", d: `M${highs.join("L")}` });

  if (range.ceiling > 0) {
    const shared = range.ceiling < 0.95 * series.limit_bytes ? `, met at ${size(range.ceiling)}` : "";
    const label = `limit ${size(Number(series.limit_bytes))} (${series.limit})${shared}`;
    if (range.showsLimit) add(svg, "path", { class: "limit", d: `M${left},${y(range.ceiling)}H${right}` });
    const place = range.showsLimit ? { class: "alarm", y: y(range.ceiling) - 7 } : { y: 10 };
    add(svg, "text", { x: left + 6, ...place }, range.showsLimit ? label : `\u2191 ${label}`);
  }
  if (range.ahead > 0) {
    const end = { x: x(last.time + range.ahead), y: y(range.projected) };
    add(svg, "path", { class: "projection", d: `M${lows.at(-1)}L${end.x},${end.y}` });
    if (range.reachesLimit) {
      add(svg, "circle", { class: "alarm", cx: end.x, cy: end.y, r: 4.5 });
      const label = `reached at ${clock(last.time + range.ahead, range.span)}`;
      add(svg, "text", { class: "alarm", x: end.x - 4, y: end.y - 7, "text-anchor": "end" }, label);
    }
  }

  const cursor = add(svg, "path", { class: "cursor" });
  const reading = add(svg, "text", { class: "reading" });
  const pointAt = (point) => {
    const onRight = x(point.time) > right - 170;
    cursor.setAttribute("d", `M${x(point.time)},${y(point.high)}V${bottom}`);
    reading.setAttribute("x", x(point.time) + (onRight ? -8 : 8));
    reading.setAttribute("y", bottom - 8);
    reading.setAttribute("text-anchor", onRight ? "end" : "start");
    reading.textContent = `${size(point.high)} at ${clock(point.time, range.span)}`;
  };
  pointAt(last);
  svg.onpointermove = (event) => pointAt(points.find((point) => x(point.time) >= event.offsetX) ?? last);
  svg.onpointerleave = () => pointAt(last);
}

// The user's own frames, and the first of what each calls. A stack with none of them stays whole.
function withoutLibraries(frames) {
  const isOwn = (frame) => frame?.origin === "ORIGIN_USER";
  return frames.some(isOwn) ? frames.filter((frame, depth) => isOwn(frame) || isOwn(frames[depth - 1])) : frames;
}

function callTree(profile, weigh, showsLibraries) {
  const node = (frame, parent) => ({ frame, parent, value: 0, children: new Map() });
  const root = node({ function: "all", file: "", source: "" }, null);
  for (const sample of profile.samples) {
    const value = weigh(sample);
    if (value <= 0) continue;
    const path = [root];
    const frames = sample.frames.toReversed().map((index) => profile.frames[index]);
    for (const frame of showsLibraries ? frames : withoutLibraries(frames)) {
      const [parent, key] = [path.at(-1), `${frame.file}\n${frame.function}`];
      if (!parent.children.has(key)) parent.children.set(key, node(frame, parent));
      path.push(parent.children.get(key));
    }
    for (const step of path) step.value += value;
    // The user's innermost line is the one that a finding names.
    const own = path.findLast((step) => step.frame.origin === "ORIGIN_USER") ?? path.at(-1);
    own.growing ||= sample.bytes_per_second > 0;
  }
  return root;
}

function measuresOf(profile) {
  const live = (sample) => Number(sample.live_bytes);
  const growth = { name: "Growth", weigh: (sample) => sample.bytes_per_second * 3600, word: (n) => `+${size(n)}/h` };
  const gained = { name: "Gained", weigh: live, word: (bytes) => `+${size(bytes)}` };
  const freed = { name: "Given back", weigh: (sample) => -live(sample), word: (bytes) => `-${size(bytes)}` };
  const all = "since_seconds" in profile ? [gained, freed] : [{ name: "Live bytes", weigh: live, word: size }];
  return [...all, growth].filter((measure) => profile.samples.some((sample) => measure.weigh(sample) > 0));
}

function drawFlames(holder, profile) {
  const measures = measuresOf(profile);
  if (measures.length === 0) return add(holder, "p", { class: "aside" }, "No sampled block was live.");
  const ROW = 24;
  const controls = add(holder, "div", { class: "controls" });
  const flames = add(holder, "div", { class: "flames" });
  const readout = add(holder, "p", { class: "readout" });
  let measure, root, focus;

  const describe = (node) => {
    const share = `${((100 * node.value) / root.value).toFixed(1)}%`;
    const { file, function: name, source } = node.frame;
    readout.textContent = `${measure.word(node.value)}  ${share}  ${source ? file : `${name}  ${file}`}   ${source}`;
  };
  const box = (node, depth, left, width, extra = "") => {
    const kind = node.growing ? "growing" : node.frame.origin === "ORIGIN_USER" ? "user" : "library";
    const found = search.value && node.frame.function.toLowerCase().includes(search.value.toLowerCase());
    const label = width > 0.02 ? `${node.frame.function}  \u00b7  ${measure.word(node.value)}` : "";
    const button = add(flames, "button", { class: `frame ${kind} ${extra} ${found ? "found" : ""}` }, label);
    Object.assign(button.style, { top: `${depth * ROW}px`, left: `${100 * left}%`, width: `${100 * width}%` });
    button.onclick = () => zoom(node);
    button.onpointerenter = button.onfocus = () => describe(node);
  };
  // Gives the depth that it reaches.
  const place = (node, depth, left) => {
    box(node, depth, left, node.value / focus.value);
    let deepest = depth;
    for (const child of [...node.children.values()].sort((a, b) => b.value - a.value)) {
      if (child.value / focus.value < 0.002) break;
      deepest = Math.max(deepest, place(child, depth + 1, left));
      left += child.value / focus.value;
    }
    return deepest;
  };
  const zoom = (node) => {
    focus = node;
    flames.replaceChildren();
    const callers = [];
    for (let above = node.parent; above; above = above.parent) callers.unshift(above);
    callers.forEach((caller, depth) => box(caller, depth, 0, 1, "above"));
    flames.style.height = `${(place(node, callers.length, 0) + 1) * ROW}px`;
    describe(node);
  };
  const choose = (chosen) => {
    measure = chosen;
    root = callTree(profile, measure.weigh, libraries.checked);
    zoom(root);
  };

  const toggle = (attributes, name, onchange) => {
    const label = add(controls, "label");
    const input = Object.assign(add(label, "input", attributes), { onchange });
    label.append(` ${name}`);
    return input;
  };
  for (const choice of measures) {
    toggle({ type: "radio", name: "measure" }, choice.name, () => choose(choice)).checked = choice === measures[0];
  }
  const libraries = toggle({ type: "checkbox" }, "Library frames", () => choose(measure));
  const search = add(controls, "input", { type: "search", placeholder: "Find a frame", "aria-label": "Find a frame" });
  search.oninput = () => zoom(focus);
  for (const [kind, meaning] of Object.entries({ growing: "line that grows", user: "your code", library: "library" })) {
    add(controls, "span", { class: `key ${kind}` }, meaning);
  }
  addEventListener("keydown", (event) => event.key === "Escape" && zoom(root));
  choose(measures[0]);
}

const chart = document.querySelector("#chart .drawing");
if (chart) {
  const draw = () => drawChart(chart, JSON.parse(chart.dataset.json));
  addEventListener("resize", draw);
  draw();
}
const flame = document.querySelector("#flame .drawing");
if (flame) drawFlames(flame, JSON.parse(flame.dataset.json));
