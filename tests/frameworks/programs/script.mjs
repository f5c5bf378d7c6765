// Gives a JavaScript program its turns and its tools, as script.py does for Python.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

const script = JSON.parse(process.env.SCRIPT);
export const { agent: AGENT, version: VERSION, model: MODEL, turns: TURNS } = script;

// Returns the scripted result of `run_sql` with { sql } or of `transfer_to_human` with { reason }, or throws its error.
export async function callTool(name, args) {
  const calls = TURNS.flatMap((turn) => turn.tools);
  const call = calls.find((each) => each.name === name && JSON.stringify(each.args) === JSON.stringify(args));
  await setTimeout(script.tool_milliseconds);
  if (call.error) throw new Error(call.error);
  return call.result;
}

// Calls `answer` with each turn, and checks what it returns.
export async function play(answer) {
  for (const turn of TURNS) {
    const reply = await answer(turn).catch((error) => {
      if (turn.answer || !String(error).includes("Scripted failure")) throw error;
      return null;
    });
    assert.equal(reply, turn.answer);
  }
}

// The name of each tool's only argument.
export const TOOLS = { run_sql: "sql", transfer_to_human: "reason" };

// Returns a `fetch` whose first request gets a 429, so that the library has to send it again.
export function busyOnce() {
  let requests = 0;
  const busy = { status: 429, headers: { "retry-after-ms": "1" } };
  return async (...request) => (requests++ ? fetch(...request) : Response.json({ error: { message: "Busy." } }, busy));
}

// Answers a turn with the Vercel AI SDK, where `options` turn its tracing on. Only the very first turn is not streamed.
export async function runVercelAgent(turn, options) {
  const [ai, { createOpenAI }, { z }] = await Promise.all([import("ai"), import("@ai-sdk/openai"), import("zod")]);
  const tools = Object.entries(TOOLS).map(([name, key]) => [
    name,
    ai.tool({ inputSchema: z.object({ [key]: z.string() }), execute: (args) => callTool(name, args) }),
  ]);
  const call = {
    model: createOpenAI({ fetch: busyOnce() })(MODEL),
    messages: turn.messages,
    tools: Object.fromEntries(tools),
    stopWhen: ai.stepCountIs(5),
    providerOptions: { openai: { store: false } },
    ...options,
  };
  if (turn.session_id === "plain" && turn.messages.length === 1) return (await ai.generateText(call)).text;
  let reply = "";
  let failure;
  for await (const text of ai.streamText({ ...call, onError: ({ error }) => (failure = error) }).textStream) reply += text;
  if (failure) throw failure;
  return reply;
}
