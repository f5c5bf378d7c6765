// Langfuse's JavaScript SDK 6 around the Vercel AI SDK 7. As in a route that streams, the root sees no failure.
import { OpenTelemetry } from "@ai-sdk/otel";
import { LangfuseClient } from "@langfuse/client";
import { LangfuseSpanProcessor } from "@langfuse/otel";
import { propagateAttributes, startActiveObservation } from "@langfuse/tracing";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { registerTelemetry } from "ai";
import { play, runVercelAgent } from "./script.mjs";

const provider = new NodeTracerProvider({ spanProcessors: [new LangfuseSpanProcessor()] });
provider.register();
registerTelemetry(new OpenTelemetry());
const langfuse = new LangfuseClient();

await play((turn) =>
  startActiveObservation("shop", async ({ traceId }) => {
    const { session_id: sessionId, user_id: userId } = turn;
    const reply = await propagateAttributes({ sessionId, userId }, () => runVercelAgent(turn)).catch(() => null);
    const value = turn.reaction === "thumbs_up" ? 1 : 0;
    if (turn.reaction) langfuse.score.create({ traceId, name: "user_feedback", value });
    return reply;
  }),
);
await langfuse.shutdown();
await provider.shutdown();
