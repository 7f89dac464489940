// Sends 300 spans, 300 log records and one histogram with the Node.js SDK, as the
// OTEL_EXPORTER_OTLP_* variables say. It prints nothing unless something is wrong.
"use strict";

const { diag, DiagConsoleLogger, DiagLogLevel } = require("@opentelemetry/api");
const { BasicTracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace-base");
const { MeterProvider, PeriodicExportingMetricReader } = require("@opentelemetry/sdk-metrics");
const { LoggerProvider, BatchLogRecordProcessor } = require("@opentelemetry/sdk-logs");

diag.setLogger(new DiagConsoleLogger(), DiagLogLevel.WARN);

const wire = { "http/json": "http", "http/protobuf": "proto", grpc: "grpc" }[process.env.OTEL_EXPORTER_OTLP_PROTOCOL];
const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${wire}`);
const { OTLPMetricExporter } = require(`@opentelemetry/exporter-metrics-otlp-${wire}`);
const { OTLPLogExporter } = require(`@opentelemetry/exporter-logs-otlp-${wire}`);

const tracers = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
const meters = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter: new OTLPMetricExporter() })] });
const loggers = new LoggerProvider({ processors: [new BatchLogRecordProcessor({ exporter: new OTLPLogExporter() })] });

const sizes = meters.getMeter("shop").createHistogram("size");
for (let i = 0; i < 300; i++) {
  // JSON has no way to write the last three as the SDK types them.
  const odd = i === 7 ? { ratio: NaN, limit: Infinity, atoms: 1e21 } : {};
  tracers.getTracer("shop").startSpan("order", { attributes: { city: "Zürich", ...odd } }).end();
  loggers.getLogger("shop").emit({ body: { order: i, raw: new Uint8Array([251, 255]) }, attributes: odd });
  sizes.record(i);
}
Promise.all([tracers.shutdown(), meters.shutdown(), loggers.shutdown()]);
