package tcp

import "syscall"

// Linux hands the new socket's pending error to accept, and reports a
// firewall's refusal as EPERM. Elsewhere these codes mean a broken listener.
var (
	systemListenerErrors []error

	systemShortages = []error{syscall.ENOSR}

	systemConnectionErrors = []error{
		syscall.ENONET, syscall.ENOPROTOOPT, syscall.EOPNOTSUPP, syscall.EPERM,
		syscall.EPROTONOSUPPORT, syscall.ESOCKTNOSUPPORT,
	}
)
