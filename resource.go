package holdfast

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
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

// spoolOwner names the service whose spooled data may be sent with new credentials. It
// is empty for a program without a service name, which cannot be told from another.
//
// Stored files have a hash of it, so its form must never change.
func spoolOwner(res *resource.Resource) string {
	get := func(key attribute.Key) string {
		value, _ := res.Set().Value(key)
		return value.AsString()
	}
	name := get(semconv.ServiceNameKey)
	if name == "" || strings.HasPrefix(name, "unknown_service") {
		return ""
	}
	environment := cmp.Or(get(semconv.DeploymentEnvironmentNameKey), get("deployment.environment")) // its former name
	return fmt.Sprintf("%q", []string{name, get(semconv.ServiceNamespaceKey), environment})
}
