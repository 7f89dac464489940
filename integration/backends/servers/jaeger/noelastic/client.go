// Package elasticsearch stands in for the Elasticsearch client, which takes
// longer to compile than all the rest of Jaeger. It has only the names that
// Jaeger refers to. The Jaeger built with it stores spans in Badger, so none of
// them is reached.
package elasticsearch

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/elastic/go-elasticsearch/v9/esapi"
)

// Config has the fields that Jaeger sets.
type Config struct {
	Addresses            []string
	Username, Password   string
	DiscoverNodesOnStart bool
	CompressRequestBody  bool
	Header               http.Header
	Transport            http.RoundTripper
}

// Client has the field that Jaeger reads.
type Client struct{ Indices *esapi.Indices }

// NewClient always fails.
func NewClient(Config) (*Client, error) {
	return nil, fmt.Errorf("this Jaeger was built without the Elasticsearch client: %w", errors.ErrUnsupported)
}
