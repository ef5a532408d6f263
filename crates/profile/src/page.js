"use strict";
// Names and source come from the profiled program, so they reach the page only as text nodes.
const MOST_LAUNCHES = 2000, BAR_PIXELS = 70;
const COLOURS = {
  "instruction issue": "#59a14f", "the scalar unit": "#b5cf6b", "vector arithmetic": "#8cd17d", "the matrix cores": "#1f7a6d",
  "LDS bandwidth": "#b07aa1", "LDS latency": "#d9bfe0", "LDS bank conflicts": "#d21f2b",
  "memory latency": "#a9cdf5", "cache bandwidth": "#4e8fd8", "memory bandwidth": "#1d4596",
  "uncoalesced accesses": "#f28e2b", atomics: "#9c755f", "register spills": "#e8569d", barriers: "#c9ccd2", "instruction fetch": "#edc948",
};
const $ = (selector) => document.querySelector(selector);
const [profile, caveats] = JSON.parse($("#data").textContent);

const sum = (shares) => Object.values(shares).reduce((total, share) => total + share, 0);
const percent = (fraction) => `${(100 * fraction).toFixed(fraction < 0.1 ? 1 : 0)}%`;
const duration = (ns) => (ns == null ? "" : ns < 1e6 ? `${(ns / 1e3).toFixed(1)} µs` : `${(ns / 1e6).toFixed(2)} ms`);
const byShare = (shares) => Object.entries(shares).sort(([, one], [, other]) => other - one);
const listed = (shares) => byShare(shares).map(([cause, share]) => `${cause} ${percent(share)}`).join(", ");

function add(parent, tag, textContent = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent, ...properties }));
}

function shape(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.textContent = text;
  return element;
}

/** Returns the rows. `fill` adds the cells of one. */
function table(parent, headings, items, fill) {
  parent.replaceChildren();
  const element = add(parent, "table"), head = add(add(element, "thead"), "tr"), body = add(element, "tbody");
  headings.forEach((heading) => add(head, "th", heading));
  return items.map((item, index) => {
    const row = add(body, "tr");
    fill(row, item, index);
    return row;
  });
}

/** Marks the chosen rows of a table, and scrolls to the first. */
function mark(rows, isChosen) {
  rows.forEach((row, index) => row.classList.toggle("marked", isChosen(index)));
  const first = rows.find((_, index) => isChosen(index)), scroller = first?.closest(".scroll");
  const isHidden = first && (first.offsetTop < scroller.scrollTop + 20 || first.offsetTop > scroller.scrollTop + scroller.clientHeight - 20);
  if (isHidden) scroller.scrollTop = first.offsetTop - scroller.clientHeight / 3;
}

function addBar(row, shares, longest) {
  const cell = add(row, "td", "", { title: listed(shares) });
  for (const [cause, share] of byShare(shares)) {
    Object.assign(add(cell, "i").style, { width: `${(BAR_PIXELS * share) / longest}px`, background: COLOURS[cause] });
  }
  if (sum(shares) >= 0.001) cell.append(` ${percent(sum(shares))}`);
}

function counted(counts, details) {
  const lanes = (counts.active_lanes ?? 0) + (counts.inactive_lanes ?? 0);
  return [
    counts.lds_passes && `${counts.lds_bank_conflicts ?? 0} of ${counts.lds_passes} LDS passes in conflict`,
    counts.cache_lines && `${percent(counts.bytes_used / counts.cache_lines / details.cache_line_bytes)} of ${counts.cache_lines} cache lines used`,
    counts.inactive_lanes && `${percent(1 - counts.inactive_lanes / lanes)} of lanes active`,
    counts.scratch_bytes && `${counts.scratch_bytes} bytes of spills and stack`,
  ].filter(Boolean).join(", ");
}

/** Returns a function that shows one instruction, with its line. */
function showCode(details) {
  const { lines, instructions } = details;
  const longest = (items) => items.reduce((most, item) => Math.max(most, sum(item.time)), 1e-9);
  const longestLine = longest(lines), longestInstruction = longest(instructions);
  const visit = (chosen) => {
    mark(codeRows, (index) => index === chosen);
    mark(lineRows, (index) => index === instructions[chosen].line);
  };
  const lineRows = table($("#source"), ["Time", "Line", "Source", "Counts"], lines, (row, line, chosen) => {
    addBar(row, line.time, longestLine);
    add(row, "td", `${line.file.split("/").at(-1)}:${line.line}`, { title: line.file });
    add(row, "td", line.text?.trim() ?? "", { className: "code", title: line.text ?? "" });
    add(row, "td", counted(line, details));
    row.onclick = () => {
      mark(lineRows, (index) => index === chosen);
      mark(codeRows, (index) => instructions[index].line === chosen);
    };
  });
  if (!lines.length) add($("#source"), "p", "The kernel has no line table. Build it with -g or -gline-tables-only.");
  const codeRows = table($("#code"), ["Time", "#", "Runs", "Instruction", "Counts"], instructions, (row, instruction, index) => {
    addBar(row, instruction.time, longestInstruction);
    add(row, "td", index, { title: instruction.place });
    add(row, "td", instruction.instructions);
    const text = add(row, "td", instruction.text, { className: "code", title: instruction.text });
    add(row, "td", counted(instruction, details));
    row.onclick = () => visit(index);
    for (const [access, share] of instruction.waits_for ?? []) {
      const link = add(text, "button", `for #${access}`, { title: `${percent(share)}: ${instructions[access].text}` });
      link.onclick = (event) => {
        event.stopPropagation();
        visit(access);
      };
    }
  });
  return visit;
}

function showTimeline({ instructions, estimate: { timeline } }, visit) {
  const svg = $("#timeline"), left = 60, width = 1200 / timeline.columns, height = Math.min(16, 260 / timeline.waves.length);
  const bottom = timeline.waves.length * height, causes = new Set();
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 1270 ${bottom + 18}`);
  timeline.waves.forEach((runs, wave) => {
    if (height > 11 || wave % 4 === 0) shape(svg, "text", { x: 0, y: wave * height + 10 }, `wave ${wave}`);
    for (const [first, count, cause, site] of runs) {
      const box = shape(svg, "rect", { x: left + first * width, y: wave * height, width: count * width, height: height - 1, fill: COLOURS[cause] });
      shape(box, "title", {}, `${cause}, at #${site} ${instructions[site].text}`);
      box.onclick = () => visit(site);
      causes.add(cause);
    }
  });
  for (const part of [0, 0.25, 0.5, 0.75, 1]) {
    const anchor = part === 0 ? "start" : part === 1 ? "end" : "middle";
    shape(svg, "text", { x: left + 1200 * part, y: bottom + 13, "text-anchor": anchor }, `${Math.round(timeline.cycles * part)} cycles`);
  }
  instructions.forEach((instruction) => Object.entries(instruction.time).forEach(([cause, share]) => share > 0.002 && causes.add(cause)));
  $("#legend").replaceChildren();
  for (const cause of Object.keys(COLOURS).filter((name) => causes.has(name))) {
    const entry = add($("#legend"), "span");
    add(entry, "i").style.background = COLOURS[cause];
    entry.append(cause);
  }
}

/** Both axes are logarithmic. The roof is that of the chosen launch's kind of arithmetic. */
function showRoofline(chosen) {
  const svg = $("#roofline"), { peak_flops_per_ns: peak, peak_bytes_per_ns: bandwidth } = chosen.estimate;
  const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
  const x = (flopsPerByte) => 60 + 90 * (clamp(Math.log10(flopsPerByte), -2, 4) + 2);
  const y = (flopsPerNs) => 215 - 30 * clamp(Math.log10(flopsPerNs), 0.1, 7.1) + 3;
  svg.replaceChildren();
  for (let power = -2; power <= 4; power++) {
    shape(svg, "path", { d: `M${x(10 ** power)} 5V215M60 ${y(10 ** (power + 3))}H600`, stroke: "#e8ebf0" });
    shape(svg, "text", { x: x(10 ** power), y: 229, "text-anchor": "middle" }, Number(`1e${power}`));
    shape(svg, "text", { x: 54, y: y(10 ** (power + 3)) + 4, "text-anchor": "end" }, Number(`1e${power}`));
  }
  shape(svg, "text", { x: 330, y: 245, "text-anchor": "middle" }, "flops for each byte of memory");
  shape(svg, "text", { transform: "translate(10 110) rotate(-90)", "text-anchor": "middle" }, "TFLOP/s");
  shape(svg, "path", { d: `M60 ${y(bandwidth / 100)}L${x(peak / bandwidth)} ${y(peak)}H600`, stroke: "#1c2330", fill: "none" });
  for (const details of [...profile.details.filter((other) => other !== chosen && other.estimate), chosen]) {
    const { flops, memory_bytes, ns } = details.estimate, index = firstLaunches.get(details), isChosen = details === chosen;
    const dot = shape(svg, "circle", { cx: x(flops / (memory_bytes || 1)), cy: y(flops / ns), r: isChosen ? 6 : 4, fill: isChosen ? "#d97b00" : "#4e8fd8" });
    shape(dot, "title", {}, `${profile.launches[index].kernel}: ${(flops / ns / 1e3).toPrecision(3)} TFLOP/s, ${Math.round(memory_bytes / ns)} GB/s`);
    dot.onclick = () => select(index);
  }
}

function showSummary(details) {
  const { estimate, occupancy } = details, panel = $("#summary");
  if (estimate) {
    add(panel, "p", `An estimated ${duration(estimate.ns)}, bound by ${estimate.bound}: ${estimate.advice}.`);
    estimate.losses.forEach((loss) => add(panel, "p", `${percent(loss.share)} of the waves' time is lost at ${loss.place}, mostly to ${loss.cause}${loss.advice === estimate.advice ? "" : `: ${loss.advice}`}.`));
    add(panel, "p", `Busy: ${listed(estimate.utilisation)}.`);
  }
  add(panel, "p", `Occupancy: ${occupancy.waves} of ${occupancy.most_waves} waves, limited by ${occupancy.limited_by} (${occupancy.vgprs} VGPRs, ${occupancy.lds_bytes} bytes of LDS). ` +
    `${details.idle_units_in_last_round} of ${details.compute_units} units are idle in the last round.`);
  add(panel, "p", `Counted in ${details.counted_workgroups} of ${details.workgroups} workgroups: ${details.counts.instructions} instructions, ${counted(details.counts, details)}.`);
}

function select(chosen) {
  const launch = profile.launches[chosen], details = profile.details[launch.details];
  mark(launchRows, (index) => shown[index] === chosen);
  ["#summary", "#source", "#code"].forEach((part) => $(part).replaceChildren());
  add($("#summary"), "h2", `#${chosen} ${launch.kernel}`);
  document.querySelectorAll(".modelled").forEach((section) => (section.hidden = !details?.estimate));
  if (!details) {
    add($("#summary"), "p", launch.faulted ? "It did not run to its end." : "Only its estimate was kept.");
    return;
  }
  showSummary(details);
  const visit = showCode(details);
  if (!details.estimate) return;
  showRoofline(details);
  showTimeline(details, visit);
}

const firstLaunches = new Map();
profile.launches.forEach(({ details }, index) => firstLaunches.has(profile.details[details]) || firstLaunches.set(profile.details[details], index));
const isFirst = new Set(firstLaunches.values());
const shown = [...profile.launches.keys()].filter((index) => index < MOST_LAUNCHES || isFirst.has(index));
const launchRows = table($("#launches"), ["#", "Kernel", "Estimate", "Bound by", "Workgroups"], shown, (row, index) => {
  const launch = profile.launches[index];
  add(row, "td", index);
  add(row, "td", launch.kernel, { className: "code", title: launch.kernel }).style.maxWidth = "240px";
  add(row, "td", launch.faulted ? "faulted" : duration(launch.estimated_ns));
  add(row, "td", launch.bound ?? "");
  add(row, "td", `${launch.grid.join("×")} of ${launch.workgroup.join("×")}`);
  row.onclick = () => select(index);
});
if (shown.length < profile.launches.length) $("#more").textContent = "Later launches that repeat these are only in profile.json.";
caveats.forEach((caveat) => add($("#caveats"), "p", `${caveat[0].toUpperCase()}${caveat.slice(1)}.`));
if (shown.length) select(shown.reduce((best, index) => (profile.launches[index].estimated_ns > profile.launches[best].estimated_ns ? index : best)));
else add($("#summary"), "p", "The program launched no kernel.");
