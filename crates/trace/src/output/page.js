"use strict";
// Names come from the traced program, so they reach the page only as text nodes and canvas text.
const LABELS = 170, AXIS = 26, LANE = 58, BAR = 22, STEP = 100, MOST_ARROWS = 1500, MOST_LISTED = 100;
const FILLS = { kernel: "#a9cdf5", copy: "#b5e0b8", fill: "#e3d3f2", operator: "#f2e2b3", allocator: "#d5d9e0" };
const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const canvas = $("canvas"), pen = canvas.getContext("2d"), scroller = $("main");

const lanes = [], tasks = new Map(), edges = [];
for (const process of data.processes) {
  const signatures = new Map(process.signatures), own = new Map();
  for (const [number, name] of process.lanes) {
    own.set(number, { name, process: process.title, row: lanes.length, tasks: [] });
    lanes.push(own.get(number));
  }
  for (const [[id, lane, signature, began, ended, cost, critical], names, source, values, status] of process.tasks) {
    const [name, kind, grid, workgroup] = signatures.get(signature);
    const task = { id, lane: own.get(lane), name, kind, grid, workgroup, began, ended, cost, measure: process.measure, critical, names, source, values, status, edges: [] };
    task.lane.tasks.push(task);
    tasks.set(id, task);
  }
  for (const [pred, succ, kind, remark, bytes, offset, buffer, argument, name] of process.edges) {
    const edge = { pred: tasks.get(pred), succ: tasks.get(succ), kind, remark, bytes, offset, buffer, argument, name };
    edge.pred.edges.push(edge);
    edge.succ.edges.push(edge);
    edges.push(edge);
  }
}
const races = edges.filter((edge) => edge.remark.endsWith("race"));
races.forEach((edge) => (edge.pred.races = edge.succ.races = true));

const view = { from: 0, to: 1, selected: null, isDue: false, axis: "order" };
const measures = new Set(data.processes.map((process) => process.measure));
const AXES = { order: "dependency order", ns: data.clock.includes("emulator") ? "emulator's time" : "host's time", work: "count of work", estimated_ns: "estimated time" };

/** Gives each task its place on the axis. Except in measured time, a task starts as soon as those that it waits for have ended. */
function layOut() {
  const freeFrom = new Map();
  for (const task of tasks.values()) {
    const awaited = task.edges.filter((edge) => edge.succ === task && edge.buffer === undefined);
    const ready = awaited.reduce((latest, edge) => Math.max(latest, edge.pred.end), freeFrom.get(task.lane) ?? 0);
    if (view.axis === "ns") [task.start, task.end] = [task.began, task.ended];
    else if (view.axis === "order") [task.start, task.end] = [ready + STEP / 4, ready + STEP];
    else [task.start, task.end] = [ready, ready + task.cost];
    freeFrom.set(task.lane, task.end);
  }
}

const width = () => scroller.clientWidth;
const xOf = (time) => LABELS + ((time - view.from) / (view.to - view.from)) * (width() - LABELS);
const timeAt = (x) => view.from + ((x - LABELS) / (width() - LABELS)) * (view.to - view.from);
const yOf = (lane) => AXIS + (lane.row + 0.5) * LANE - scroller.scrollTop;

function duration(nanoseconds, step = nanoseconds / 100) {
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => Math.abs(nanoseconds) >= size) ?? ["ns", 1];
  const digits = Math.min(9, Math.max(0, Math.ceil(-Math.log10((step || 1) / size))));
  return `${(nanoseconds / size).toFixed(digits)} ${unit}`;
}

/** The index of the first task of a lane that ends after `time`. */
function firstAfter(lane, time) {
  let low = 0, high = lane.tasks.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lane.tasks[middle].end > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

function box(colour, ...rectangle) {
  pen.fillStyle = colour;
  pen.fillRect(...rectangle);
}

function label(text, x, y, room) {
  const fits = Math.floor(room / 7.3);
  pen.fillStyle = "#1c2330";
  if (fits > 2) pen.fillText(text.length > fits ? text.slice(0, fits - 1) + "…" : text, x, y);
}

/** Of the tasks that share a pixel, only the first is in view. */
function tasksInView(lane) {
  const found = [];
  for (let index = firstAfter(lane, view.from); lane.tasks[index]?.start < view.to; ) {
    found.push(lane.tasks[index]);
    index = Math.max(index + 1, firstAfter(lane, timeAt(Math.max(xOf(lane.tasks[index].start), LABELS) + 1)));
  }
  return found;
}

function drawTask(task) {
  const y = yOf(task.lane), x = Math.max(xOf(task.start), LABELS);
  const length = Math.max(Math.min(xOf(task.end), width()) - x, 2);
  box(task.status ? "#c9ccd2" : task.races ? "#f3a6ab" : FILLS[task.kind], x, y - BAR / 2, length > 4 ? length - 1 : length, BAR);
  if (task.critical) box("#1c2330", x, y + BAR / 2 - 3, length, 3);
  label(task.name, x + 4, y, length - 8);
}

function drawAxis() {
  const least = ((view.to - view.from) * 130) / (width() - LABELS), power = 10 ** Math.floor(Math.log10(least));
  const round = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= least);
  const step = view.axis === "order" ? Math.max(round, STEP) : round;
  const text = (tick) => ({ order: `step ${tick / STEP}`, work: `${tick}` })[view.axis] ?? duration(tick, step);
  for (let tick = Math.max(Math.ceil(view.from / step), 0) * step; tick < view.to; tick += step) {
    box("#9aa1ad", xOf(tick), 6, 1, AXIS - 6);
    label(text(tick), xOf(tick) + 4, AXIS / 2, 126);
  }
  label(AXES[view.axis], 16, AXIS / 2, LABELS);
}

function drawArrow(edge, thickness) {
  const isData = edge.buffer !== undefined, isRace = edge.remark.endsWith("race");
  const near = (time) => Math.max(-1e5, Math.min(1e5, xOf(time)));
  const inset = (task) => Math.min(isData ? 16 : 5, (near(task.end) - near(task.start)) / 2);
  const x0 = near(edge.pred.end) - inset(edge.pred), x1 = near(edge.succ.start) + inset(edge.succ);
  const rows = Math.sign(edge.succ.lane.row - edge.pred.lane.row), leaves = rows || (isData ? -1 : 1), arrives = rows ? -rows : leaves;
  const y0 = yOf(edge.pred.lane) + (leaves * BAR) / 2, y1 = yOf(edge.succ.lane) + (arrives * BAR) / 2;
  pen.strokeStyle = pen.fillStyle = isRace ? "#d21f2b" : edge.remark === "needless" ? "#d97b00" : isData ? "#2470d8" : "#5b6472";
  pen.lineWidth = thickness + isRace;
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.bezierCurveTo(x0, y0 + 14 * leaves, x1, y1 + 18 * arrives, x1, y1 + 5 * arrives);
  pen.stroke();
  pen.beginPath();
  [[0, 0], [-4, 7], [4, 7]].forEach(([x, y]) => pen.lineTo(x1 + x, y1 + y * arrives));
  pen.fill();
}

function drawArrows(visible) {
  const isWanted = (edge) => $(edge.buffer === undefined ? "#waits" : "#flows").checked;
  const arrows = new Set();
  for (const task of visible) {
    if (arrows.size <= MOST_ARROWS) task.edges.slice(0, MOST_ARROWS + 1).filter(isWanted).forEach((edge) => arrows.add(edge));
  }
  const isCrowded = arrows.size > MOST_ARROWS;
  $("#status").textContent = isCrowded ? "Zoom in to see every arrow." : "";
  pen.globalAlpha = view.selected ? 0.3 : 0.9;
  if (!isCrowded) arrows.forEach((edge) => drawArrow(edge, 1));
  pen.globalAlpha = 1;
  const isInView = ({ pred, succ }) => Math.max(pred.end, succ.end) > view.from && Math.min(pred.start, succ.start) < view.to;
  races.filter(isInView).slice(0, MOST_ARROWS).forEach((edge) => drawArrow(edge, 1));
  if (view.selected) {
    const { start, end, lane } = view.selected, x = Math.max(xOf(start), 0);
    view.selected.edges.slice(0, MOST_ARROWS).filter(isWanted).forEach((edge) => drawArrow(edge, 1.6));
    [pen.strokeStyle, pen.lineWidth] = ["#1c2330", 4];
    pen.strokeRect(x, yOf(lane) - BAR / 2, Math.min(xOf(end), width()) - x, BAR);
  }
}

function draw() {
  view.isDue = false;
  const right = width(), height = scroller.clientHeight, scale = devicePixelRatio;
  Object.assign(canvas, { width: right * scale, height: height * scale });
  Object.assign(canvas.style, { width: `${right}px`, height: `${height}px` });
  pen.scale(scale, scale);
  Object.assign(pen, { font: "12px ui-monospace, monospace", textBaseline: "middle" });
  const top = Math.floor(scroller.scrollTop / LANE), shown = lanes.slice(top, top + Math.ceil(height / LANE) + 1);
  shown.forEach((lane) => box(lane.row % 2 ? "#fff" : "#f4f6f9", 0, yOf(lane) - LANE / 2, right, LANE));
  // The tasks come last, so that no arrow crosses a name.
  const visible = shown.flatMap(tasksInView);
  drawArrows(visible);
  visible.forEach(drawTask);
  box("#fff", 0, 0, LABELS, height);
  for (const lane of shown) {
    const isOnly = data.processes.length === 1;
    label(lane.name, 16, yOf(lane) - (isOnly ? 0 : 7), LABELS - 20);
    if (!isOnly) label(lane.process, 16, yOf(lane) + 8, LABELS - 20);
  }
  box("#fff", 0, 0, right, AXIS);
  drawAxis();
}

function redraw() {
  if (!view.isDue) requestAnimationFrame(draw);
  view.isDue = true;
}

function show(from, to, margin = 0) {
  const span = Math.max(to - from, 20);
  Object.assign(view, { from: from - span * margin, to: from + span * (1 + margin) });
  redraw();
}

function fit() {
  const extreme = (pick, times) => times.reduce((a, b) => pick(a, b), times[0] ?? 0);
  show(extreme(Math.min, lanes.map((lane) => lane.tasks[0].start)), extreme(Math.max, lanes.map((lane) => lane.tasks.at(-1).end)), 0.02);
}

function zoom(factor, about = (view.from + view.to) / 2) {
  if ((view.to - view.from) * factor < 1e15) show(about - (about - view.from) * factor, about + (view.to - about) * factor);
}

function add(parent, tag, textContent, onclick = null) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent, onclick }));
}

function list(parent, heading, items, describe, choose) {
  add(parent, "h2", `${heading} (${items.length})`);
  items.slice(0, MOST_LISTED).forEach((item) => add(parent, "button", describe(item), () => choose(item)));
  if (items.length > MOST_LISTED) add(parent, "p", "deps.json has the rest.");
}

const named = (task) => `#${task.id} ${task.name}`;

function described({ kind, remark, bytes, offset, buffer, argument, name }) {
  const data = buffer ? `, ${bytes} bytes from byte ${offset} of ${name || buffer}` : "";
  return `${kind}${remark && ` (${remark})`}${data}${argument == null || name ? "" : `, argument ${argument}`}`;
}

const costOf = ({ cost, measure }) => ({ work: `${cost} units of work`, estimated_ns: `an estimated ${duration(cost)}` })[measure] ?? duration(cost);

function select(task) {
  view.selected = task;
  redraw();
  if (!task) return;
  const panel = $("#details");
  panel.replaceChildren();
  add(panel, "h2", named(task));
  add(panel, "p", `${task.status ?? ""} ${task.kind} in ${task.lane.name} of ${task.lane.process}${task.critical ? ", on the critical path" : ""}`);
  if (task.source) add(panel, "p", `launched at ${task.source}`);
  if (task.measure !== "ns") add(panel, "p", costOf(task));
  add(panel, "p", `from ${duration(task.began)} for ${duration(task.ended - task.began)} (${data.clock})`);
  if (task.workgroup[0]) add(panel, "p", `${task.grid.join(" × ")} workgroups of ${task.workgroup.join(" × ")}`);
  else if (task.kind !== "operator") add(panel, "p", `${task.grid.join(" × ")} bytes`);
  const values = task.values.map((value, index) => (task.names[index] ? `${task.names[index]} = ${value}` : value));
  if (values.length) add(panel, "p", `arguments: ${values.join(", ")}`);
  for (const [heading, end, isData] of [["Waited for", "pred", false], ["Needed", "pred", true], ["Needed by", "succ", true]]) {
    const some = task.edges.filter((edge) => edge[end] !== task && (edge.buffer !== undefined) === isData);
    list(panel, heading, some, (edge) => `${named(edge[end])}: ${described(edge)}`, (edge) => visit(edge[end], task));
  }
}

/** Selects a task and brings it into view, together with another. */
function visit(task, other = task) {
  show(Math.min(task.start, other.start), Math.max(task.end, other.end), task === other ? 3 : 0.3);
  scroller.scrollTop = (task.lane.row + 1) * LANE - scroller.clientHeight / 2;
  select(task);
}

function taskAt(x, y) {
  const lane = lanes[Math.floor((y + scroller.scrollTop - AXIS) / LANE)];
  const within = (slack) => [lane.tasks[firstAfter(lane, timeAt(x - slack))]].find((task) => task?.start <= timeAt(x + slack));
  return (lane && x >= LABELS && (within(0) ?? within(4))) || null;
}

let drag = null;
canvas.onpointerdown = (event) => {
  drag = { x: event.offsetX, time: timeAt(event.offsetX), hasMoved: false };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (!drag || !(drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > 3)) return;
  const shift = drag.time - timeAt(event.offsetX);
  show(view.from + shift, view.to + shift);
};
canvas.onpointerup = (event) => {
  if (drag && !drag.hasMoved) select(taskAt(event.offsetX, event.offsetY));
  drag = null;
};
canvas.addEventListener("wheel", (event) => {
  if (event.offsetX < LABELS) return;
  event.preventDefault();
  zoom(Math.exp(event.deltaY / 400), timeAt(event.offsetX));
}, { passive: false });
canvas.onkeydown = ({ key }) => {
  const shift = ({ ArrowLeft: -0.2, ArrowRight: 0.2 }[key] ?? 0) * (view.to - view.from);
  show(view.from + shift, view.to + shift);
  zoom({ "+": 0.5, "-": 2 }[key] ?? 1);
};
$("#find").onkeydown = ({ key, target: { value } }) => {
  if (key !== "Enter") return;
  const matching = /^\d+$/.test(value) ? [tasks.get(Number(value))] : [...tasks.values()].filter((task) => task.name.includes(value));
  const next = matching.find((task) => task?.id > view.selected?.id) ?? matching[0];
  if (next) visit(next);
  else $("#status").textContent = "No such task.";
};
[$("#in").onclick, $("#out").onclick, $("#fit").onclick] = [() => zoom(0.5), () => zoom(2), fit];
onresize = scroller.onscroll = $("#waits").onchange = $("#flows").onchange = redraw;

data.summary.forEach((line) => add($("#summary"), "p", line));
const between = (edge) => `${named(edge.pred)} → ${named(edge.succ)}: ${described(edge)}`;
const visitEdge = (edge) => visit(edge.succ, edge.pred);
list($("#findings"), "Races", races, between, visitEdge);
list($("#findings"), "Waits that no data needs", edges.filter((edge) => edge.remark === "needless"), between, visitEdge);
const critical = [...tasks.values()].filter((task) => task.critical);
list($("#findings"), "Critical path", critical, (task) => `${named(task)}: ${costOf(task)}`, visit);
$("#lanes").style.height = `${AXIS + lanes.length * LANE}px`;
for (const axis of new Set(["order", ...(measures.size === 1 ? measures : []), "ns"])) add($("#axis"), "option", AXES[axis]).value = axis;
$("#axis").onchange = () => {
  view.axis = $("#axis").value;
  layOut();
  fit();
};
layOut();
fit();
