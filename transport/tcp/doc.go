// Package tcp keeps a server accepting when it runs short of descriptors or
// memory, and stops it when the shortage does not pass.
//
// [NewListener] adds backoff and a limit on failures in a row to any
// net.Listener, for http.Server, grpc.Server or a loop of your own. [Serve] is
// a whole loop, with a goroutine for each connection and a graceful end.
//
// A run of failures is recorded as one call span, with a child for each
// attempt. A healthy accept records nothing and allocates nothing.
//
// For clients, a [Dialer] retries dials on the same kind of policy, and can keep
// a connection up.
package tcp
