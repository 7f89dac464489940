package telemetry

// Target is what "holdfast spool send" must know to reach the backend that an exporter
// prefers. It holds no secret.
type Target struct {
	// Signal is "traces", "metrics" or "logs".
	Signal string
	// Mark is that of the files that the exporter writes to its spool.
	Mark string
	// URL is where requests go. It is empty if its path may hold a token, or if the
	// program has made the connection.
	URL string
	// Protocol is "http/protobuf", "http/json" or "grpc".
	Protocol string
	// Needs says in words what else the command must be given, such as headers. It is
	// empty if that is nothing.
	Needs string
}
