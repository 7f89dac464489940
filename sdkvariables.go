package holdfast

import (
	"errors"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	sdklog "go.opentelemetry.io/otel/sdk/log"

	"github.com/holdfast/holdfast/internal/sampling"
	"github.com/holdfast/holdfast/internal/setting"
)

// A valueCheck is given a variable's cleaned value, which is not empty. It reports what is
// wrong with it, and returns what is left to use.
type valueCheck func(variable, value string) string

// sdkVariables are those that the SDK reads by itself.
var sdkVariables = []struct {
	names []string
	check valueCheck
}{
	{[]string{"OTEL_SERVICE_NAME"}, func(_, value string) string { return value }},
	{[]string{"OTEL_RESOURCE_ATTRIBUTES"}, checkAttributes},
	{[]string{sampling.RatioVariable, sampling.NameVariable}, checkSampler},
	{[]string{"OTEL_METRICS_EXEMPLAR_FILTER"}, checkExemplarFilter},
	{[]string{"OTEL_METRIC_EXPORT_INTERVAL", "OTEL_METRIC_EXPORT_TIMEOUT", "OTEL_METRIC_EXPORT_MAX_BATCH_SIZE"}, checkPositive},
	{[]string{
		"OTEL_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
		"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
		"OTEL_LOGRECORD_ATTRIBUTE_COUNT_LIMIT", "OTEL_LOGRECORD_ATTRIBUTE_VALUE_LENGTH_LIMIT",
		"OTEL_SPAN_EVENT_COUNT_LIMIT", "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT",
		"OTEL_SPAN_LINK_COUNT_LIMIT", "OTEL_LINK_ATTRIBUTE_COUNT_LIMIT",
	}, checkLimit},
}

// cleanSDKVariables lets the SDK see only clean values, until restore is called. The
// SDK keeps quotes, passes over some bad values in silence, and reports others once for
// each provider. No option can stand in for this, since its WithResource always adds
// what it reads. Variables that are clean already are not touched.
func cleanSDKVariables() (restore func()) {
	before := map[string]string{}
	for _, group := range sdkVariables {
		for _, name := range group.names {
			given, value := os.Getenv(name), setting.Getenv(name)
			if value != "" {
				value = group.check(name, value)
			}
			if value != given && os.Setenv(name, value) == nil {
				before[name] = given
			}
		}
	}
	return func() {
		for name, given := range before {
			_ = os.Setenv(name, given) // it was in the environment, so it is valid
		}
	}
}

func checkAttributes(variable, value string) string {
	var kept []string
	for i, pair := range setting.List(value) {
		key, text, err := setting.Pair(pair)
		if err != nil {
			ignore(entry(i, variable), err)
			continue
		}
		if plain, _ := url.PathUnescape(pair); plain != key+"="+text { // it has quotes or spaces
			pair = key + "=" + url.PathEscape(text)
		}
		kept = append(kept, pair)
	}
	return strings.Join(kept, ",")
}

func checkSampler(variable, value string) string {
	_, err := sampling.FromEnv()
	if bad, ok := errors.AsType[*setting.Error](err); ok && bad.Name == variable {
		ignore(variable, bad.Err)
		return ""
	}
	return value
}

func checkExemplarFilter(variable, value string) string {
	if !slices.Contains([]string{"always_on", "always_off", "trace_based"}, strings.ToLower(value)) {
		ignore(variable, errors.New("want always_on, always_off or trace_based"))
		return ""
	}
	return value
}

func checkPositive(variable, value string) string {
	if n, err := strconv.ParseInt(value, 10, 32); err != nil || n < 1 {
		ignore(variable, errors.New("want a whole number above zero, without a unit"))
		return ""
	}
	return value
}

// checkLimit allows a negative limit, which the SDK takes as none.
func checkLimit(variable, value string) string {
	if _, err := strconv.Atoi(value); err != nil {
		ignore(variable, errors.New("want a whole number"))
		return ""
	}
	return value
}

// generalLogLimits applies the limits for all signals to logs, unless those have their
// own. The specification asks for that, and the SDK does it only for spans.
func generalLogLimits() (opts []sdklog.LoggerProviderOption) {
	for name, option := range map[string]func(int) sdklog.LoggerProviderOption{
		"ATTRIBUTE_COUNT_LIMIT":        sdklog.WithAttributeCountLimit,
		"ATTRIBUTE_VALUE_LENGTH_LIMIT": sdklog.WithAttributeValueLengthLimit,
	} {
		if limit, err := strconv.Atoi(setting.Getenv("OTEL_" + name)); err == nil && setting.Getenv("OTEL_LOGRECORD_"+name) == "" {
			opts = append(opts, option(limit))
		}
	}
	return opts
}
