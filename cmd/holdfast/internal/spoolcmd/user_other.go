//go:build !unix

package spoolcmd

// checkUser allows anyone, since new files take their directory's permissions here.
func checkUser(string) error { return nil }
