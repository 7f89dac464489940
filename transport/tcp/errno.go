package tcp

import "syscall"

// The lists follow accept(2). Temporary is no guide: it is false for ENOBUFS
// and ENOMEM, and true for a deadline.
var (
	shortages = append([]error{
		syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM,
	}, systemShortages...)

	listenerErrors = append([]error{syscall.EBADF, syscall.EINVAL, syscall.ENOTSOCK, syscall.EOPNOTSUPP}, systemListenerErrors...)

	connectionErrors = append([]error{
		syscall.ECONNABORTED, syscall.ECONNRESET, syscall.EINTR, syscall.EPROTO, syscall.ETIMEDOUT,
		syscall.ENETDOWN, syscall.ENETUNREACH, syscall.EHOSTDOWN, syscall.EHOSTUNREACH,
	}, systemConnectionErrors...)
)
