// Package esapi has the names that Jaeger takes from the Elasticsearch
// client's package of that name.
package esapi

import (
	"errors"
	"io"
	"net/http"
)

// Indices has the one call that Jaeger makes.
type Indices struct{}

// PutIndexTemplate always fails.
func (*Indices) PutIndexTemplate(string, io.Reader) (*http.Response, error) {
	return nil, errors.ErrUnsupported
}
