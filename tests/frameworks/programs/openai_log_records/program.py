"""The OpenAI SDK under the instrumentation of OpenTelemetry's that sends each message as a log record."""

from openai import OpenAI
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from script import export_spans, play, run_openai_agent

tracer = export_spans().get_tracer("shop")
logs = LoggerProvider()
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
OpenAIInstrumentor().instrument(logger_provider=logs)
client = OpenAI()


def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    with tracer.start_as_current_span("turn", attributes={"session.id": session_id, "user.id": user_id}):
        return run_openai_agent(client, turn["messages"])


play(answer)
