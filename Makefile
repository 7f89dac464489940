MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod ./*/go.mod))
LINT_VERSION := v2.15.0
LINT := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF := $(CURDIR)/bin/apidiff-$(APIDIFF_VERSION)
FUZZTIME ?= 30s
# Each directory here is a module that only names a backend's program. They lie
# too deep to be among MODULES, so no other target downloads or builds them.
SERVERS := integration/backends/servers
BACKENDS ?= victoria-metrics victoria-logs
# Some packages' tests mostly wait, so more run at once than there may be cores.
# The slowest package starts first. Vetting is left to make lint.
GOTEST := go test -p 8 -vet off -timeout 30m
PACKAGES := ./transport/otlp ./...

# Runs a command in every module, and stops at the first failure.
each = for module in $(MODULES); do (cd $$module && $(1)) || exit 1; done
fuzz = go test $(1) -run '^$$' -fuzz '^$(2)$$' -fuzztime $(FUZZTIME)

.PHONY: demo view test test-race test-integration lint compat cross backends soak fuzz bench bench-outage bench-relay node-sdk

demo:
	@go run ./examples/demo

view:
	@go run ./examples/demo -view

test:
	$(GOTEST) $(PACKAGES)

# The race detector needs a C compiler. By default it sleeps for a second at the
# end of every process.
test-race test-integration: export GORACE := atexit_sleep_ms=0

# -short leaves out the tests of much data, which would take many minutes under
# the race detector.
test-race:
	$(GOTEST) -race -short $(PACKAGES)

test-integration:
	cd integration && $(GOTEST) -race ./...
	cd benchmarks && $(GOTEST) ./...

lint: $(LINT)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "needs gofmt: $$unformatted"; exit 1; }
	$(call each,go mod tidy -diff && go build ./... && go vet ./... && $(LINT) run)

compat: $(APIDIFF)
	.ci/compat $(APIDIFF)

cross:
	for os in darwin windows; do export GOOS=$$os CGO_ENABLED=0; go build ./... && go vet ./... || exit 1; done

# BACKENDS may also name prometheus and jaeger. FAULTS chooses among stop,
# freeze, 404 and 500.
backends: $(BACKENDS:%=bin/%)
	@cd integration && go run ./backends -bin ../bin $(if $(FAULTS),-faults '$(FAULTS)') $(BACKENDS)

# The tests that print figures for the docs run apart from the rest.
soak: export SOAK := 1
soak:
	$(GOTEST) -count 1 -timeout 60m -skip 'TestKilledAtAnyMoment|TestKilledUnderLoad|TestPowerLoss' $(PACKAGES)
	go test ./transport/otlp -count 1 -timeout 60m -run 'TestKilledAtAnyMoment|TestMeasureBacklogs' -v -measure
	go test . -count 1 -timeout 60m -run TestKilledUnderLoad -v
	go test ./internal/otlp/spool -count 1 -timeout 60m -run TestPowerLoss -v

fuzz:
	$(call fuzz,./internal/retryafter,FuzzParse)
	$(call fuzz,./internal/otlp/decode,FuzzCheck) -fuzzminimizetime 1x
	$(call fuzz,./internal/otlp/decode,FuzzFromJSON) -fuzzminimizetime 1x
	$(call fuzz,./transport/otlp,FuzzVariables)
	$(call fuzz,./transport/otlp,FuzzResponses)
	$(call fuzz,./transport/otlp,FuzzSpoolFiles)
	$(call fuzz,./internal/otlp/spool,FuzzSegment) -fuzzminimizetime 5x
	$(call fuzz,./internal/otlp/journal,FuzzLog) -fuzzminimizetime 5x

bench:
	@cd benchmarks && go run ./compare

bench-outage:
	@cd benchmarks && go run ./outage

bench-relay: bin/collector
	@go build -o bin/holdfast ./cmd/holdfast && cd benchmarks && go run ./relay

# The Node.js SDK, for the relay's tests.
node-sdk:
	cd integration/relay/testdata/node && npm ci --ignore-scripts --no-audit --no-fund

# Like the backends, this module lies too deep for other targets to build it.
bin/collector: $(wildcard benchmarks/relay/collector/*)
	cd benchmarks/relay/collector && CGO_ENABLED=0 go build -o $(CURDIR)/$@ .

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@

$(APIDIFF):
	GOBIN=$(CURDIR)/bin go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv bin/apidiff $@

# The tag leaves out Prometheus' service discovery, with its clouds' SDKs.
bin/prometheus: TAGS := remove_all_sd
bin/%: $(SERVERS)/%/go.mod $(SERVERS)/%/go.sum
	cd $(<D) && CGO_ENABLED=0 go build -tags '$(TAGS)' -o $(CURDIR)/$@ tool
	@touch $@
