package official

import (
	"crypto/tls"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"

	"github.com/holdfast/holdfast/transport/otlp"
)

// settings has the fields that otlptracehttp's options set, under the names that they
// have in its internal Config.
type settings struct {
	Traces struct {
		Endpoint, URLPath, URLRawPath string
		Insecure                      bool
		TLSCfg                        *tls.Config
		Headers                       map[string]string
		Compression                   otlptracehttp.Compression
		Protocol                      int
		MaxRequestSize                int
		MaxResponseSize               int64
		Timeout                       time.Duration
		Proxy                         otlp.HTTPTransportProxyFunc
		HTTPClient                    *http.Client
	}
	RetryConfig otlp.RetryConfig
}

// protocolJSON is otlptracehttp's internal number for http/json.
const protocolJSON = 2

// These fill the fields whose zero value an option may set on purpose.
const (
	unsetText   = "\x00"
	unsetNumber = math.MinInt32
)

var unsetTLS = new(tls.Config)

// read returns what opts set. Each has an exported ApplyHTTPOption method, but of an
// internal type, so it is called by reflection.
func read(opts []otlptracehttp.Option, insecure bool) (*settings, error) {
	s := new(settings)
	t := &s.Traces
	t.Endpoint, t.URLPath, t.Insecure, t.TLSCfg, t.Headers = unsetText, unsetText, insecure, unsetTLS, map[string]string{unsetText: ""}
	t.Compression, t.Protocol, t.MaxRequestSize, t.Timeout, s.RetryConfig.MaxInterval = unsetNumber, unsetNumber, unsetNumber, unsetNumber, unsetNumber

	ours := reflect.ValueOf(s).Elem()
	for i, opt := range opts {
		var method reflect.Value
		if opt != nil {
			method = reflect.ValueOf(opt).MethodByName("ApplyHTTPOption")
		}
		if !method.IsValid() || method.Type().NumIn() != 1 || method.Type().NumOut() != 1 {
			return nil, fmt.Errorf("option %d cannot be read; use its namesake in package otlp", i+1)
		}
		theirs := reflect.New(method.Type().In(0)).Elem()
		err := copyFields(theirs, ours)
		if err == nil {
			err = copyFields(ours, method.Call([]reflect.Value{theirs})[0])
		}
		if err != nil {
			return nil, fmt.Errorf("option %d: %w", i+1, err)
		}
	}
	return s, nil
}

// copyFields copies a value into one of a like type, matching fields by name. It fails
// rather than lose a field that is set, as it might with a later otlptracehttp.
func copyFields(to, from reflect.Value) error {
	if from.Kind() != reflect.Struct || to.Kind() != reflect.Struct {
		if to.Kind() != from.Kind() || !from.CanConvert(to.Type()) {
			return fmt.Errorf("holdfast cannot pass a %v as a %v", from.Type(), to.Type())
		}
		to.Set(from.Convert(to.Type()))
		return nil
	}
	for field, value := range from.Fields() {
		target := to.FieldByName(field.Name)
		if target.CanSet() {
			if err := copyFields(target, value); err != nil {
				return err
			}
		} else if !value.IsZero() {
			return fmt.Errorf("holdfast does not know this version's setting for %s", field.Name)
		}
	}
	return nil
}
