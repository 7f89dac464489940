package tcp

import "golang.org/x/sys/windows"

// Windows never returns syscall.EMFILE or the like, which Go only defines there.
// Making the socket fails with a Winsock code, and AcceptEx can complete with
// either that or a system code.
var (
	systemListenerErrors = []error{windows.WSAEBADF, windows.WSAEINVAL, windows.WSAENOTSOCK, windows.WSAEOPNOTSUPP}

	systemShortages = []error{
		windows.WSAEMFILE, windows.WSAENOBUFS,
		windows.ERROR_TOO_MANY_OPEN_FILES, windows.ERROR_NOT_ENOUGH_MEMORY, windows.ERROR_OUTOFMEMORY,
		windows.ERROR_NO_SYSTEM_RESOURCES, windows.ERROR_NONPAGED_SYSTEM_RESOURCES,
	}

	systemConnectionErrors = []error{
		windows.WSAECONNABORTED, windows.WSAECONNRESET, windows.WSAENETRESET, windows.WSAENOTCONN,
		windows.WSAETIMEDOUT, windows.WSAENETUNREACH, windows.WSAEHOSTDOWN, windows.WSAEHOSTUNREACH,
		windows.ERROR_NETNAME_DELETED, windows.ERROR_CONNECTION_ABORTED, windows.ERROR_SEM_TIMEOUT,
		windows.ERROR_NETWORK_UNREACHABLE, windows.ERROR_HOST_UNREACHABLE,
	}
)
