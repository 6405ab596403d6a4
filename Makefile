BUF  := go tool -modfile=tools/buf.mod buf
LINT := go tool -modfile=tools/lint.mod golangci-lint

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build bin/millrace
	CGO_ENABLED=0 go build -o bin/millrace ./cmd/millrace

.PHONY: generate
generate: ## Write gen/ and the OpenAPI document from proto/
	$(BUF) format --write
	rm -rf gen/millrace
	$(BUF) generate
