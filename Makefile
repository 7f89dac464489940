MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod ./*/go.mod))
LINT_VERSION := v2.15.0
LINT := $(CURDIR)/bin/golangci-lint-$(LINT_VERSION)

# Runs a command in every module, and stops at the first failure.
each = for module in $(MODULES); do (cd $$module && $(1)) || exit 1; done

.PHONY: test lint cross

test:
	$(call each,go test -race ./...)

lint: $(LINT)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "needs gofmt: $$unformatted"; exit 1; }
	$(call each,go mod tidy -diff && go build ./... && go vet ./... && $(LINT) run)

cross:
	for os in darwin windows; do GOOS=$$os CGO_ENABLED=0 go vet ./... || exit 1; done

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@
