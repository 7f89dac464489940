//go:build unix

package spoolcmd

import (
	"fmt"
	"os"
	"syscall"
)

// checkUser refuses another user's spool, even to root: the program could not open
// the locks and the progress files that would be left there.
func checkUser(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d, who could not read the files that this would write there; run it as that user, as with sudo -E -u '#%[2]d'", dir, stat.Uid)
	}
	return nil
}
