VERSION   ?= dev
IMAGE     ?= localhost/anyvip:$(VERSION)
PKGS      ?= ./...
FUZZTIME  ?= 1m
DIST      ?= dist
DOCS_URL  ?= docs
PLATFORMS ?= linux/amd64 linux/arm64 linux/ppc64le darwin/amd64 darwin/arm64
TOOLS     := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/anyvip

# Static programs, and one set of compiled packages for all but the race detector.
export CGO_ENABLED = 0

# The cluster tests have a target of their own, since they need a container runtime.
TEST_PKGS = $(shell go list $(PKGS) | grep -v /test/e2e)

.PHONY: help build image dist manifests test test-long e2e chaos endurance fuzz demo bench lint generate check-generated

help: ## List the targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## /{printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	go build -ldflags '-s -w -X anyvip.dev/anyvip/internal/version.Version=$(VERSION)' -o bin/ ./cmd/...

image: PLATFORMS = linux/$(shell go env GOARCH)
image: DIST = bin/image
image: dist ## Write the image for this machine's architecture to bin/image/anyvip_VERSION.oci.tar

dist: ## Write a release into dist/: archives, images, manifests, the chart and the OLM bundle
	go run ./hack/dist -out '$(DIST)' -version '$(VERSION)' -image '$(IMAGE)' -docs-url '$(DOCS_URL)' -platforms '$(PLATFORMS)'

manifests: PLATFORMS =
manifests: dist ## Write only those parts of a release that need no compiling

test: ## Run the tests, with the race detector (as root)
	hack/tools.sh lab gen ship
	CGO_ENABLED=1 go test -race -short -parallel 6 -timeout 20m $(TEST_PKGS)

test-long: ## Run the tests in their long forms too (as root)
	hack/tools.sh lab gen cluster ship emulator
	hack/host-tools.sh daemons machine
	CGO_ENABLED=1 go test -race -p 1 -parallel 6 -timeout 60m $(TEST_PKGS)

e2e: ## Run the shipped image and manifests on real kubelets (as root; SHORT=1 for less)
	hack/tools.sh lab cluster ship
	go test -count 1 -timeout 40m $(if $(SHORT),-short) ./test/e2e/...

chaos: ## Inject 1,000 random faults into five labs (as root; SEED=n for other schedules)
	hack/tools.sh lab
	go test ./test/chaos -v -timeout 2h -run TestChaos -parallel 5 -labs 5 -faults 200 -slack 250ms -seed $(or $(SEED),1)

endurance: ## Saturate the machine for 15 minutes, then churn for 30 (as root)
	hack/tools.sh lab
	go test ./test/chaos -v -timeout 2h -run 'TestNoFalseAlarms|TestSoak' -saturate 15m -soak 30m

fuzz: ## Fuzz each parser for FUZZTIME
	set -e; grep -r '^func Fuzz' internal | sed -E 's|/[^/]*:func (\w+).*| \1|' | while read -r dir target; do \
	  go test ./$$dir -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s; \
	done

demo: ## Watch three API servers share a VIP and fail over (as root)
	hack/tools.sh demo
	go run ./test/demo

bench: ## Measure anyvip and its peers (as root; BENCH=regexp for some)
	hack/tools.sh lab gen bench
	go test -p 1 -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 90m ./test/...

lint: ## Run golangci-lint and go vet
	hack/tools.sh lint
	$(TOOLS)/lint/bin/golangci-lint run $(PKGS)
	go vet $(PKGS)

generate: ## Write the deep-copy code, the CRDs, the API reference and the list of reasons
	hack/tools.sh gen
	$(TOOLS)/gen/controller-gen object crd paths=./api/... output:crd:dir=config/crd/bases
	mkdir -p config/baremetal
	mv config/crd/bases/anyvip.dev_hostsets.yaml config/crd/bases/anyvip.dev_osimages.yaml config/baremetal/
	go run ./hack/apidoc config/crd/bases/*.yaml config/baremetal/anyvip.dev_*.yaml >docs/api.md
	go run ./hack/reasondoc >docs/reasons.md

check-generated: ## Fail if generated files or go.mod are out of date
	@before=$$(find api config docs/api.md docs/reasons.md -type f | sort | xargs sha256sum); \
	$(MAKE) --no-print-directory generate && \
	test "$$before" = "$$(find api config docs/api.md docs/reasons.md -type f | sort | xargs sha256sum)" || \
	{ echo "generated files were out of date: commit what 'make generate' wrote"; exit 1; }
	go mod tidy -diff
