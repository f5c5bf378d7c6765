// Langfuse's JavaScript SDK 5 with its wrapper of the OpenAI SDK. A turn with no tools is streamed.
import { LangfuseClient } from "@langfuse/client";
import { observeOpenAI } from "@langfuse/openai";
import { LangfuseSpanProcessor } from "@langfuse/otel";
import { getActiveTraceId, observe, propagateAttributes } from "@langfuse/tracing";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import OpenAI from "openai";
import { MODEL, busyOnce, callTool, play } from "./script.mjs";

const provider = new NodeTracerProvider({ spanProcessors: [new LangfuseSpanProcessor()] });
provider.register();
const langfuse = new LangfuseClient();

async function runAgent(messages, isStreamed) {
  const { completions } = observeOpenAI(new OpenAI({ fetch: busyOnce() })).chat;
  if (isStreamed) {
    let reply = "";
    const stream = await completions.create({ model: MODEL, messages, stream: true, stream_options: { include_usage: true } });
    for await (const chunk of stream) reply += chunk.choices[0]?.delta.content ?? "";
    return reply;
  }
  for (;;) {
    const { message } = (await completions.create({ model: MODEL, messages })).choices[0];
    if (!message.tool_calls) return message.content;
    const [{ id, function: { name, arguments: given } }] = message.tool_calls;
    const tool = observe((args) => callTool(name, args), { name, asType: "tool" });
    messages = [...messages, message, { role: "tool", tool_call_id: id, content: await tool(JSON.parse(given)).catch(String) }];
  }
}

await play((turn) => {
  // `observe` sends all the arguments as the input, so the question has to be found among them.
  async function answer(messages, sessionId, userId) {
    const reply = await propagateAttributes({ sessionId, userId }, () => runAgent(messages, !turn.tools.length));
    const traceId = getActiveTraceId();
    const value = turn.reaction === "thumbs_up" ? 1 : 0;
    if (turn.reaction) langfuse.score.create({ traceId, name: "user_feedback", value });
    return reply;
  }
  return observe(answer, { name: "shop" })(turn.messages, turn.session_id, turn.user_id);
});
await langfuse.shutdown();
await provider.shutdown();
