BUF  := go tool -modfile=tools/buf.mod buf
LINT := go tool -modfile=tools/lint.mod golangci-lint

# The soak runs every fault once, and then goes on until DURATION has passed. SEED 0 picks a seed.
DURATION ?= 30m
SEED     ?= 0

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build bin/millrace
	CGO_ENABLED=0 go build -trimpath -o bin/millrace ./cmd/millrace

.PHONY: generate
generate: ## Write gen/ and the OpenAPI document from proto/
	$(BUF) format --write
	rm -rf gen/millrace
	$(BUF) generate

.PHONY: test
test: ## Run the tests that need only Go
	go test ./...

.PHONY: race
race: ## Run them under the race detector (needs a C compiler)
	CGO_ENABLED=1 go test -race ./...

# The fault suite runs alone and without the race detector, since it needs the cores to keep its rate.
.PHONY: integration
integration: ## Run the tests that need real parts, and the short fault suite (docs/testing.md lists what they need)
	CGO_ENABLED=1 go test -tags integration -count=1 -timeout 15m -race ./test/kafka
	go test -tags integration -count=1 -timeout 15m ./test/interop
	go test -tags integration -count=1 -timeout 15m -parallel 8 ./test/sql
	go test -tags integration -count=1 -timeout 15m -run '^TestADeploymentSurvives' ./test/e2e
	go test -tags integration -count=1 -timeout 15m ./test/deploy
	go test -tags integration -count=1 -timeout 15m ./test/faults

.PHONY: soak
soak: ## Run the fault suite at full length, and report its times (DURATION=30m SEED=0)
	go test -tags integration -count=1 -timeout 0 -v -run '^TestFaults$$' ./test/faults -soak -duration $(DURATION) -seed $(SEED)

# Inside the package's directory, go test prints as it goes without the noise of -v.
.PHONY: bench
bench: ## Compare Millrace with bare loops and peers (needs Linux, a JDK and Maven; see bench/README.md for ARGS)
	CGO_ENABLED=0 go test -C bench -tags bench -timeout 2h $(ARGS)

.PHONY: lint
lint: ## Run go vet and the linters for Go and protobuf
	go vet -tags integration,bench ./...
	$(LINT) run
	cd tools/dockerfile && go vet . && "$$(cd ../.. && go tool -n -modfile=tools/lint.mod golangci-lint)" run
	$(BUF) lint
	$(BUF) format --diff --exit-code

# Generating elsewhere leaves the work tree alone, and needs no clean git status.
.PHONY: check-gen
check-gen: ## Check that gen/ matches proto/
	@out=$$(mktemp -d) && trap 'rm -rf "$$out"' EXIT && $(BUF) generate --output "$$out" && \
	diff -ru --exclude openapi.go gen "$$out/gen" || { echo 'gen/ is not current: run make generate'; exit 1; }

.PHONY: verify
verify: build test lint check-gen race integration ## Run all that CI runs
