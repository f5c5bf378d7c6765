// LangSmith's JavaScript SDK, with `traceable` and its wrapper of the OpenAI SDK.
import { randomUUID } from "node:crypto";
import { Client } from "langsmith";
import { traceable } from "langsmith/traceable";
import { wrapOpenAI } from "langsmith/wrappers/openai";
import OpenAI from "openai";
import { MODEL, callTool, play } from "./script.mjs";

const client = new Client();
const openai = wrapOpenAI(new OpenAI());
const tools = ["run_sql", "transfer_to_human"].map((name) => ({ type: "function", function: { name } }));

async function agent({ messages }) {
  const reply = (await openai.chat.completions.create({ model: MODEL, messages, tools })).choices[0].message;
  if (!reply.tool_calls?.length) return reply.content;
  const results = [];
  for (const { id, function: { name, arguments: args } } of reply.tool_calls) {
    const tool = traceable((given) => callTool(name, given), { name, run_type: "tool" });
    results.push({ role: "tool", tool_call_id: id, content: await tool(JSON.parse(args)).catch(String) });
  }
  return agent({ messages: [...messages, reply, ...results] });
}

await play(async ({ messages, session_id, user_id, reaction }) => {
  const id = randomUUID();
  const reply = await traceable(agent, { client, id, metadata: { thread_id: session_id, user_id } })({ messages });
  if (reaction) await client.createFeedback(id, "user_feedback", { score: Number(reaction === "thumbs_up"), traceId: id });
  return reply;
});
await client.awaitPendingTraceBatches();
