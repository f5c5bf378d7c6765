// A Genkit flow with Genkit's own spans.
import { openAI } from "@genkit-ai/compat-oai/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { genkit, z } from "genkit";
import { enableTelemetry, setCustomMetadataAttributes } from "genkit/tracing";
import { AGENT, MODEL, callTool, play } from "./script.mjs";

const processor = new BatchSpanProcessor(new OTLPTraceExporter());
await enableTelemetry({ spanProcessors: [processor] });
const ai = genkit({ plugins: [openAI()], model: openAI.model(MODEL) });

// A tool that throws would end the whole turn, so it returns its error to the model.
function tool(name, key) {
  const inputSchema = z.object({ [key]: z.string() });
  return ai.defineTool({ name, description: name, inputSchema }, (args) => callTool(name, args).catch(String));
}

const tools = [tool("run_sql", "sql"), tool("transfer_to_human", "reason")];
const shop = ai.defineFlow(AGENT, async ({ question, sessionId, userId }) => {
  setCustomMetadataAttributes({ sessionId, userId });
  return (await ai.generate({ prompt: question, tools })).text;
});

await play(({ question, session_id: sessionId, user_id: userId }) => shop({ question, sessionId, userId }));
await processor.shutdown();
