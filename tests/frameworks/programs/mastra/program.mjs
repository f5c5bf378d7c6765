// Mastra with its own exporter. A turn with tools is streamed.
import { createOpenAI } from "@ai-sdk/openai";
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { createTool } from "@mastra/core/tools";
import { Observability } from "@mastra/observability";
import { OtelExporter } from "@mastra/otel-exporter";
import { z } from "zod";
import { MODEL, TOOLS, VERSION, busyOnce, callTool, play } from "./script.mjs";

const tools = Object.entries(TOOLS).map(([id, key]) => [
  id,
  createTool({ id, description: id, inputSchema: z.object({ [key]: z.string() }), execute: (args) => callTool(id, args) }),
]);
const model = createOpenAI({ fetch: busyOnce() }).chat(MODEL);
const shop = new Agent({ id: "shop", name: "shop", instructions: "Help.", model, maxRetries: 1, tools: Object.fromEntries(tools) });

const endpoint = `${process.env.OTEL_EXPORTER_OTLP_ENDPOINT}/v1/traces`;
const exporter = new OtelExporter({
  provider: { custom: { endpoints: { traces: endpoint }, protocol: "http/protobuf" } },
  resourceAttributes: { "service.version": VERSION },
});
const observability = new Observability({ configs: { otel: { serviceName: "shop", exporters: [exporter] } } });
const mastra = new Mastra({ agents: { shop }, observability, logger: false });

await play(async ({ messages, session_id: sessionId, user_id: userId, tools }) => {
  const options = { tracingOptions: { metadata: { sessionId, userId } } };
  return tools.length ? (await shop.stream(messages, options)).text : (await shop.generate(messages, options)).text;
});
await mastra.shutdown();
