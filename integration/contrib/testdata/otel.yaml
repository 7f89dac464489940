file_format: "1.0"
resource:
  attributes:
    - name: service.name
      value: shop
tracer_provider:
  processors: []
meter_provider:
  readers: []
logger_provider:
  processors: []
