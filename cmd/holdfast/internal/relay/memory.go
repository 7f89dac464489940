package relay

// A memoryPlan divides the limit on memory. Of the default 512 MiB, requests that
// are being received hold at most 224, and those in flight to the backend 64 and
// their copies. The rest is for connections, the page, and garbage.
type memoryPlan struct {
	// maxRequest is the size of the largest request. A receiver holds seven such.
	maxRequest int
	// sending is the size of the requests in flight at which no more start.
	sending int64
	// runtime is the limit for Go's collector, which leaves room for the program's
	// code and for the collector to be late.
	runtime     int64
	connections int
	requests    int
}

func planMemory(mib int) memoryPlan {
	limit := int64(mib) << 20
	return memoryPlan{
		maxRequest:  int(min(limit/16, 64<<20)),
		sending:     limit / 32,
		runtime:     limit*3/4 - 24<<20,
		connections: 2 * mib,
		requests:    4 * mib,
	}
}
