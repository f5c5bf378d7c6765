// The Vercel AI SDK 7, with the spans of version 6.
import { LegacyOpenTelemetry } from "@ai-sdk/otel";
import { NodeSDK } from "@opentelemetry/sdk-node";
import { registerTelemetry } from "ai";
import { play, runVercelAgent } from "./script.mjs";

const sdk = new NodeSDK();
sdk.start();
registerTelemetry(new LegacyOpenTelemetry());

await play((turn) => {
  const { session_id: sessionId, user_id: userId } = turn;
  return runVercelAgent(turn, {
    runtimeContext: { sessionId, userId },
    telemetry: { includeRuntimeContext: { sessionId: true, userId: true } },
  });
});
await sdk.shutdown();
