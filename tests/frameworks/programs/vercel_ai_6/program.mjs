// The Vercel AI SDK 6.
import { NodeSDK } from "@opentelemetry/sdk-node";
import { play, runVercelAgent } from "./script.mjs";

const sdk = new NodeSDK();
sdk.start();

await play((turn) => {
  const { session_id: sessionId, user_id: userId } = turn;
  return runVercelAgent(turn, { experimental_telemetry: { isEnabled: true, metadata: { sessionId, userId } } });
});
await sdk.shutdown();
