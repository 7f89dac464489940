//go:build !unix

package main

import "errors"

func exhaust() (release func(), err error) {
	return nil, errors.New("-exhaust needs a limit on descriptors, which only Unix has")
}
