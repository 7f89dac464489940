package holdfast

import (
	"context"

	"go.opentelemetry.io/otel/sdk/resource"
)

// newResource returns the SDK's defaults, overridden by the variables and then by each
// of given.
func newResource(ctx context.Context, given []*resource.Resource) *resource.Resource {
	// The default is made once, perhaps by the program before the variables were cleaned.
	res := resource.DefaultWithContext(ctx)
	for _, next := range append([]*resource.Resource{resource.EnvironmentWithContext(ctx)}, given...) {
		// Merge fails only on two schema URLs, and then keeps the attributes and neither URL.
		res, _ = resource.Merge(res, next)
	}
	return res
}
