// Package tcp keeps a server accepting when it runs short of descriptors or
// memory, and stops it when the shortage does not pass.
//
// [NewListener] adds backoff and a limit on failures in a row to any net.Listener,
// for http.Server, grpc.Server or a loop of your own. [Serve] is a whole loop,
// with a goroutine for each connection and a graceful end. For clients, a [Dialer]
// retries dials, and can keep a connection up.
//
// # Counting failures
//
// Concurrent calls to Accept take turns and share one count, which a success
// resets. A run of failures also ends when Accept has waited 500 ms for a client
// without an error. The count is kept until 10 s have passed that way, so a
// listener that fails slowly, or only when a client arrives, still gives up.
//
// A run of failures is recorded as one call span, with a child for each attempt. A
// healthy accept records nothing and allocates nothing.
//
// An error that is not known, such as that of a wrapper which turns a peer away, is
// retried until it shows that the wrapper has closed; see [Unknown].
//
// A closed listener or a deadline ends Accept with no retry. Call Close and
// SetDeadline on the [Listener], where they end a wait at once. On the listener
// that it wraps, they are noticed only after the wait.
//
// # Serve
//
// When one of its connections closes during a backoff, Serve tries again at once,
// because a descriptor has come free. That try does not count, and does not move
// the schedule.
//
// Serve sets no deadlines, so a silent client keeps its place until the handler
// times it out. To learn that the grace period has begun, a handler watches the
// context that was given to Serve. A handler that ignores both its own context and
// its connection keeps Serve from returning.
//
// Serve takes the result of tls.NewListener. The handshake happens at the
// handler's first read or write, so a slow one holds up no other client.
//
// To read the listener's Status, make the Listener yourself and pass it to Serve.
// It may be above or beneath tls.NewListener, or beneath any wrapper that embeds a
// net.Listener. That wrapper's own errors follow the same policy, with a separate
// count. Beneath any other wrapper the Listener still backs off and gives up, but
// Serve makes no early tries.
package tcp
