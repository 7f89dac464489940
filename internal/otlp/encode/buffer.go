package encode

// Buffer returns an empty buffer for a request of size bytes that comes from
// outside. It may be one that was recycled.
func Buffer(size int) []byte { return newRequest(size) }
