package holdfast

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel/propagation"

	"github.com/holdfast/holdfast/internal/setting"
)

// This file reads the standard variables that Go's SDK leaves to the program.

func sdkDisabled() bool {
	const variable = "OTEL_SDK_DISABLED"
	value := strings.ToLower(setting.Getenv(variable))
	if !slices.Contains([]string{"", "true", "false"}, value) {
		ignore(variable, errors.New("want true or false"))
	}
	return value == "true"
}

// unsupported lists the variables that would change what is set up, with what to do
// instead.
var unsupported = []struct{ variable, instead string }{
	{"OTEL_CONFIG_FILE", "use the other variables, or contrib's otelconf with holdfast's exporters"},
	{"OTEL_EXPERIMENTAL_CONFIG_FILE", "use the other variables, or contrib's otelconf with holdfast's exporters"},
	{"OTEL_ENTITIES", "use OTEL_RESOURCE_ATTRIBUTES"},
	{"OTEL_METRICS_PRODUCERS", "pass a reader with that producer to WithMeterProviderOptions"},
	{"OTEL_LOG_LEVEL", "call otel.SetLogger"},
}

func reportUnsupported() {
	for _, u := range unsupported {
		if setting.Getenv(u.variable) != "" {
			ignore(u.variable, errors.New("it is not supported; "+u.instead))
		}
	}
}

// A choice says where a signal goes.
type choice struct{ otlp, console bool }

// exportersFromEnv reads a list such as OTEL_TRACES_EXPORTER. As the specification
// says, unknown names are left out, and a list of nothing else counts as unset.
func exportersFromEnv(signal string) (c choice) {
	variable, none := "OTEL_"+signal+"_EXPORTER", false
	for i, name := range keywords(variable) {
		switch name {
		case "otlp":
			c.otlp = true
		case "console", "logging": // its former name
			c.console = true
		case "none":
			none = true
		default:
			ignore(entry(i, variable), errors.New("want otlp, console or none; the default is otlp"))
		}
	}
	if none && c != (choice{}) {
		ignore("none in "+variable, errors.New("the list also names an exporter"))
	}
	c.otlp = c.otlp || !c.console && !none
	return c
}

// propagatorFromEnv passes autoprop the names one by one. Left to read the variable,
// it would refuse a space or a capital, and not name the variable in its report.
func propagatorFromEnv() propagation.TextMapPropagator {
	const variable = "OTEL_PROPAGATORS"
	var known []string
	for i, name := range keywords(variable) {
		if _, err := autoprop.TextMapPropagator(name); err != nil {
			ignore(entry(i, variable), errors.New("want tracecontext, baggage, b3, b3multi, jaeger, xray, ottrace or none"))
		} else if !slices.Contains(known, name) {
			known = append(known, name)
		}
	}
	if len(known) == 0 {
		known = []string{"tracecontext", "baggage"}
	}
	propagator, _ := autoprop.TextMapPropagator(known...) // it fails only on an unknown name
	return propagator
}

func keywords(variable string) []string {
	return setting.List(strings.ToLower(setting.Getenv(variable)))
}

func entry(index int, variable string) string {
	return fmt.Sprintf("entry %d of %s", index+1, variable)
}
