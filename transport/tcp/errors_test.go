package tcp_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/transport/tcp"
)

func TestClassify(t *testing.T) {
	classes := map[tcp.Class][]syscall.Errno{
		tcp.Shortage: {syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM},
		tcp.PerConnection: {
			syscall.ECONNABORTED, syscall.ECONNRESET, syscall.EPROTO, syscall.ETIMEDOUT,
			syscall.ENETDOWN, syscall.ENETUNREACH, syscall.EHOSTDOWN, syscall.EHOSTUNREACH,
		},
		tcp.Fatal: {syscall.EBADF, syscall.EINVAL, syscall.ENOTSOCK},
	}
	add := func(class tcp.Class, errnos ...syscall.Errno) { classes[class] = append(classes[class], errnos...) }
	switch runtime.GOOS {
	case "linux":
		add(tcp.PerConnection, syscall.EOPNOTSUPP, syscall.ENOPROTOOPT, syscall.EPERM)
	case "darwin":
		add(tcp.Fatal, syscall.EOPNOTSUPP)
	case "windows":
		add(tcp.Shortage, 10024, 10055, 8)       // WSAEMFILE, WSAENOBUFS, ERROR_NOT_ENOUGH_MEMORY
		add(tcp.PerConnection, 10053, 10054, 64) // WSAECONNABORTED, WSAECONNRESET, ERROR_NETNAME_DELETED
		add(tcp.Fatal, 10022, 10038)             // WSAEINVAL, WSAENOTSOCK
	}
	for want, errnos := range classes {
		for _, errno := range errnos {
			for _, err := range []error{
				errno,
				os.NewSyscallError("accept", errno),
				&net.OpError{Op: "accept", Err: errno},
				acceptError(errno),
				fmt.Errorf("proxy: %w", acceptError(errno)),
				errors.Join(errors.New("two things went wrong"), acceptError(errno)),
			} {
				check.Equal(t, err.Error(), tcp.Classify(err), want)
			}
		}
	}
}

func TestTemporaryIsNotConsulted(t *testing.T) {
	check.Equal(t, "class", tcp.Classify(&net.DNSError{IsTemporary: true}), tcp.Unknown)
}

func TestClassifierCanBeReplaced(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		errBusy := errors.New("busy")
		ln := tcp.NewListener(newFake(errBusy, nil, errShort, nil), tcp.WithClassifier(func(err error) tcp.Class {
			if errors.Is(err, errBusy) {
				return tcp.Shortage
			}
			return tcp.Fatal
		}))
		check.NoError(t, acceptOnce(ln))
		check.ErrorIs(t, acceptOnce(ln), errShort)

		check.NoError(t, acceptOnce(tcp.NewListener(newFake(errShort, nil), tcp.WithClassifier(nil))))
	})
}

func TestNestedListenersDoNotMultiplyTheirTries(t *testing.T) {
	check.InBubble(t, func(t *testing.T) {
		inner := newFake().failWith(errShort)
		check.ErrorIs(t, acceptOnce(tcp.NewListener(tcp.NewListener(inner, tries(3)))), tcp.ErrGaveUp)
		check.Equal(t, "accepts", len(inner.acceptedAt()), 3)
	})
}
