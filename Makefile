# "make help" lists the targets. Files in mk/ add more, described in the same way.

GO ?= go
PACKAGES ?= ./...
TESTFLAGS ?= -race
FUZZTIME ?= 30s
REGISTRY ?= $(or $(NEREID_SHARED),../shared)/neptune/registry

# The linter's cache holds absolute paths. Shared between checkouts, it reports findings in files that
# are gone, and can then no longer tell which files are generated.
export GOLANGCI_LINT_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nereid/lint$(CURDIR)

.PHONY: build generate rig test test-quick lint fuzz clean help

build: ## Put the programs in bin/
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/nereid ./cmd/nereid-lab
	CGO_ENABLED=1 $(GO) build -o bin/ ./cmd/nereid-d3d11 ./cmd/nereid-virgl

generate: ## Write the generated code again (REGISTRY)
	$(GO) run ./internal/gen . '$(REGISTRY)'

rig: ## Build the Debian root that tests and the demo run in
	@bin/rig --prepare

test: rig ## Run the test suite, guests included (PACKAGES, TESTFLAGS)
	$(GO) test -count=1 -timeout=30m $(TESTFLAGS) $(PACKAGES)

test-quick: ## Run the tests that need no guest and take little time (PACKAGES)
	@bin/rig --prepare root
	$(GO) test -count=1 -short $(PACKAGES)

lint: ## Run gofmt, go vet and golangci-lint (PACKAGES)
	@! gofmt -l $$($(GO) list -f '{{.Dir}}/*.go' $(PACKAGES)) | sed 's/$$/: needs gofmt/' | grep .
	$(GO) vet $(PACKAGES)
	@dir=$$(bin/rig --path golangci-lint) && set -x && "$$dir/golangci-lint" run $(PACKAGES)

fuzz: ## Run each fuzz target for FUZZTIME (FUZZ picks them by name)
	tools/fuzz $(FUZZTIME) '$(FUZZ)'

clean: ## Delete what was built in the checkout
	rm -rf out $(filter-out bin/rig,$(wildcard bin/*))

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 18

include $(wildcard mk/*.mk)
