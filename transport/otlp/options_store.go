package otlp

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/otlp/config"
)

// WithSharedSpool is [WithSpool] for a directory that any number of processes
// use at once, as the old and the new one do in a rolling deploy. Each writes
// its own files. Within 5 s of the end of one, however it ended, exactly one of
// the others takes over what it left, as does one that starts later. That
// includes what [WithSpool] left.
//
// Only data for the same endpoint and headers is taken over, unless you use
// [WithSpoolOwner]. Other data is stranded: it shows in [telemetry.Status], and stays
// until it is too old or its room is needed. [WithSpoolBytes] bounds all the
// processes together.
func WithSharedSpool(dir string) Option {
	return func(s *config.Settings) { s.SetSpool(dir, true, &s.Problems) }
}

// WithSpoolOwner says whose the data in a shared spool is. An exporter takes over what
// was written under the same owner and the same [WithName], even if the endpoint or the
// credentials have changed since. Every other header, such as a tenant's, must still
// match. What [WithHeaderFunc] or your own client adds is not compared, so give such
// tenants different names. Letter case in the name does not matter.
//
// The owner is stored with the data, so set it before the change. It replaces
// HOLDFAST_SPOOL_OWNER.
func WithSpoolOwner(name string) Option {
	return func(s *config.Settings) { s.SetSpoolOwner(name, &s.Problems) }
}

// WithSpoolSync makes an export call that writes to the spool wait until its
// batch would survive a power failure. By default that takes up to a second
// more, and no call waits for it.
func WithSpoolSync() Option {
	return func(s *config.Settings) { s.Store.SyncWrites = true }
}

// WithRejectedBytes bounds the rejected data that each signal's spool sets
// aside, on top of [WithSpoolBytes]. The oldest is deleted first. The default is
// 64 MiB, and zero keeps none.
func WithRejectedBytes(n int64) Option {
	return func(s *config.Settings) {
		s.Store.RejectedBytes = n
		if n < 0 {
			s.Fail("WithRejectedBytes", fmt.Errorf("want zero or more, got %d", n))
		}
	}
}

// WithoutGaps sends the backend nothing about losses. By default it gets a span
// or log record named [telemetry.GapName] for each reason for loss, with the
// number of items and the time that they covered. The option also turns off the item
// named [telemetry.CanaryName], which shows whether a refusing backend takes anything.
func WithoutGaps() Option {
	return func(s *config.Settings) { s.NoGaps, s.Primary.Backend.NoCanaries = true, true }
}
