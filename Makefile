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

# Runs a command in every module, and stops at the first failure.
each = for module in $(MODULES); do (cd $$module && $(1)) || exit 1; done
fuzz = go test $(1) -run '^$$' -fuzz '^$(2)$$' -fuzztime $(FUZZTIME)

.PHONY: demo view test test-race lint compat cross backends soak fuzz bench bench-outage bench-relay node-sdk

demo:
	@go run ./examples/demo

view:
	@go run ./examples/demo -view

test:
	go test -timeout 30m ./...

# -short leaves out the tests of much data, which would take many minutes under
# the race detector. The detector needs a C compiler.
test-race:
	$(call each,go test -race -short -timeout 30m ./...)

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

soak:
	go test ./transport/otlp -count 1 -timeout 60m -run 'TestSimulation$$' -schedules 10000
	go test ./transport/otlp -count 1 -timeout 60m -run 'TestKilledAtAnyMoment$$' -v -kills 100
	go test ./transport/otlp -count 1 -timeout 60m -run 'TestMeasureBacklogs$$' -v -measure
	go test ./internal/otlp/spool -count 1 -timeout 60m -run 'TestPowerLoss$$' -v -histories 100

fuzz:
	$(call fuzz,./internal/retryafter,FuzzParse)
	$(call fuzz,./internal/otlp/encode,FuzzCheck) -fuzzminimizetime 1x
	$(call fuzz,./internal/otlp/encode,FuzzFromJSON) -fuzzminimizetime 1x
	$(call fuzz,./transport/otlp,FuzzVariables)
	$(call fuzz,./transport/otlp,FuzzResponses)
	$(call fuzz,./transport/otlp,FuzzSpoolFiles)
	$(call fuzz,./internal/otlp/spool,FuzzSegment) -fuzzminimizetime 5x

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
