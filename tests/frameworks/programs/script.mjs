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
