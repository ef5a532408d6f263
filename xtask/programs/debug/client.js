// Drives `wavetank debug --dap` with Microsoft's client: `client.js SCENE WAVETANK SOURCE LAUNCH_ARGUMENTS_AS_JSON`.
// The expected values are worked out from the sources in `examples/debug`.
const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const [scene, wavetank, path, launch] = process.argv.slice(2);
const client = new DebugClient(wavetank, "", "wavetank");
client.defaultTimeout = 300_000;

let threadId;
let frame;

// Makes a request that moves the program, and checks where it stops.
async function move(request, reason, line) {
  const [stopped] = await Promise.all([client.waitForEvent("stopped"), request()]);
  threadId = stopped.body.threadId;
  const { threads } = (await client.threadsRequest()).body;
  assert.ok(threads.some((thread) => thread.id === threadId));
  [frame] = (await client.stackTraceRequest({ threadId })).body.stackFrames;
  assert.deepEqual([stopped.body.reason, frame.line], [reason, line ?? frame.line]);
}

async function children(variablesReference) {
  const { variables } = (await client.variablesRequest({ variablesReference })).body;
  return Object.fromEntries(variables.map((variable) => [variable.name, variable]));
}

async function scope(name) {
  const { scopes } = (await client.scopesRequest({ frameId: frame.id })).body;
  return scopes.find((each) => each.name.startsWith(name)).variablesReference;
}

async function evaluate(expression, context = "repl") {
  return (await client.evaluateRequest({ expression, frameId: frame.id, context })).body.result;
}

function setBreakpoints(...breakpoints) {
  return client.setBreakpointsRequest({ source: { path }, breakpoints });
}

async function start(breakpoint) {
  await Promise.all([client.waitForEvent("initialized"), client.initializeRequest()]);
  await client.launchRequest(JSON.parse(launch));
  await setBreakpoints(breakpoint);
  await move(() => client.configurationDoneRequest(), "breakpoint", breakpoint.line);
  assert.equal(frame.source.path, path);
  await setBreakpoints();
}

async function runToWrite(name) {
  const { dataId } = (await client.dataBreakpointInfoRequest({ name, frameId: frame.id })).body;
  await client.setDataBreakpointsRequest({ breakpoints: [{ dataId }] });
  await move(() => client.continueRequest({ threadId }), "data breakpoint");
}

// The origin of the input of `story` that has `value`.
function follow(story, value) {
  const line = story.split("\n").find((each) => each.includes("#") && each.endsWith(` = ${value}`));
  assert.ok(line, story);
  return evaluate(`origin ${line.match(/#\d+/)[0]}`);
}

async function hip() {
  await start({ line: 24, condition: "blockIdx.x == 1 && threadIdx.x == 70" });
  assert.equal((await children(await scope("Locals"))).own.value, "70");
  const pointer = (await children(await scope("Arguments"))).in;
  assert.equal((await children(pointer.variablesReference))["[5]"].value, "15.0");
  await move(() => client.stepInRequest({ threadId }), "step", 10);
  await client.setVariableRequest({ variablesReference: await scope("Arguments"), name: "left", value: "3" });
  await move(() => client.nextRequest({ threadId }), "step", 11);
  assert.equal(await evaluate("sum", "hover"), "1200.0");
  await move(() => client.stepBackRequest({ threadId }), "step", 10);
  await evaluate("lane 7");
  assert.equal(await evaluate("middle"), "600.0");

  const memoryReference = frame.instructionPointerReference;
  const around = { memoryReference, instructionOffset: -200, instructionCount: 400 };
  const { instructions } = (await client.disassembleRequest(around)).body;
  assert.deepEqual([instructions.length, instructions[200].address, instructions[200].line], [400, memoryReference, 10]);
  await move(() => client.nextRequest({ threadId, granularity: "instruction" }), "step");
  assert.equal(frame.instructionPointerReference, instructions[201].address);
  await move(() => client.stepOutRequest({ threadId }), "step", 24);

  await runToWrite("out[255]");
  assert.equal(await evaluate("out[255]"), "767.0");
  await move(() => client.reverseContinueRequest({ threadId }), "data breakpoint", 26);
  await client.setDataBreakpointsRequest({ breakpoints: [] });
  await move(() => client.stepOutRequest({ threadId }), "step", 0);
  assert.equal(await evaluate("out[198]"), "400.0");
  const cause = await follow(await follow(await evaluate("origin out[127]"), "1149.0"), "384.0");
  assert.match(cause, /smooth.hip:21[^]*from in\[128\]/);
}

async function triton() {
  await start({ line: 15, condition: "program_id.x == 2" });
  assert.equal((await children(await scope("Arguments"))).columns.value, "100");
  assert.equal((await children(await scope("Ids"))).program_id.value, "{x = 2, y = 0, z = 0}");
  const [load] = Object.values(await children(await scope("Loads and stores")));
  assert.match((await children(load.variablesReference))["lane 1"].value, /^source\[201\] at \w+ = 201.0$/);
  const lanes = await children((await children(await scope("Vector"))).v0.variablesReference);
  assert.ok([32, 64].includes(Object.keys(lanes).length));
  await setBreakpoints({ line: 16 });
  await move(() => client.continueRequest({ threadId }), "breakpoint", 16);
  await setBreakpoints();
  await move(() => client.nextRequest({ threadId }), "step", 17);
  await move(() => client.stepBackRequest({ threadId }), "step", 16);
  await runToWrite("target[399]");
  await move(() => client.stepOutRequest({ threadId }), "step", 0);
  assert.match(await follow(await evaluate("origin target[99]"), "4978.0"), /normalise.py:16/);
}

async function main() {
  const adapter = spawn(wavetank, ["debug", "--dap"], { stdio: ["pipe", "pipe", "inherit"] });
  client.connect(adapter.stdout, adapter.stdin);
  let printed = "";
  client.on("output", (event) => (printed += event.body.category === "stdout" ? event.body.output : ""));
  await { hip, triton }[scene]();
  const [exited] = await Promise.all([client.waitForEvent("exited"), client.continueRequest({ threadId })]);
  assert.equal(exited.body.exitCode, 1);
  assert.match(printed, /out\[127\] is 383|sums to 0.994/);
  await Promise.all([once(adapter, "exit"), client.disconnectRequest()]);
}

main().then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
