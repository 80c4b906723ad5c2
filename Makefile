export CGO_ENABLED := 0

with_tools := PATH="$(CURDIR)/.tools/bin:$$PATH"
# Installs programs at the versions that tools/go.mod pins.
go_install := GOBIN="$(CURDIR)/.tools/bin" go -C tools install

.PHONY: build dist reproducible demo test test-services soak lint generate baseline golden linters plugins

# Every setting that shapes the programs' bytes. None is empty, since Go would then take it from "go env -w":
# a lone comma is a list of no experiments.
fixed_settings := CGO_ENABLED=0 GOFLAGS=-mod=readonly GOEXPERIMENT=, GOAMD64=v1 GOARM64=v8.0 GOFIPS140=off GOWORK=off GO_EXTLINK_ENABLED=0
programs := ./cmd/...
bin := bin
stamp :=
platforms :=
dist := dist

# Both programs, into bin/. Their bytes depend only on the source, the version of Go, GOOS and GOARCH.
build:
	$(fixed_settings) go build -trimpath -buildvcs=false -ldflags="$(strip -buildid= $(stamp))" -o "$(bin)/" $(programs)

# Archives and their checksums, into dist/. For fewer than all four: make dist platforms=linux/amd64
dist:
	go run ./internal/release/dist "$(dist)" $(platforms)

reproducible:
	bash .ci/reproducible

demo: build
	bin/rollcall demo

# Needs only Go. Tests on public data skip unless ROLLCALL_DATA is set: see docs/development.md.
test:
	go test ./...

# The tests that need outside programs.
test-services:
	$(go_install) github.com/transparency-dev/tessera/cmd/fsck
	$(with_tools) sh tools/install-services.sh "$(CURDIR)/.tools"
	$(with_tools) sh tools/install-storage.sh "$(CURDIR)/.tools"
	$(with_tools) sh tools/install-peers.sh "$(CURDIR)/.tools"
	$(with_tools) sh tools/install-validators.sh "$(CURDIR)/.tools"
	$(with_tools) go test -tags services -run '^TestService' -count 1 -timeout 20m ./internal/testkit/services ./log/... ./internal/e2e ./guard/internal/modelserver ./internal/deploytest ./internal/soak

# Kills processes and fills their disks, for some minutes. A seed of 0 takes a new one.
kills := 200
seed := 0
soak:
	go test -tags services -run '^TestServiceSoak$$' -count 1 -v -timeout 0 ./internal/soak -kills $(kills) -seed $(seed)

# The linter's cache holds absolute paths, so one that checkouts share reports on files of another, which may be gone.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: linters plugins
	$(with_tools) golangci-lint run --allow-parallel-runners --build-tags services ./...
	$(with_tools) buf lint proto
	$(with_tools) buf breaking proto --against api/protos.yaml
	rm -rf .tools/generated
	cd proto && $(with_tools) buf generate --output ../.tools/generated
	diff -r -x '*.proto' -x 'buf.*' proto .tools/generated || { echo 'The generated code is out of date: run "make generate".'; exit 1; }
	go mod tidy -diff
	go -C tools mod tidy -diff
	go -C tools/trillian mod tidy -diff
	go -C tools/peers mod tidy -diff
	GOOS=darwin go build ./guard
	GOOS=windows go build ./verify
	GOOS=js GOARCH=wasm go build ./verify

generate: linters plugins
	cd proto && $(with_tools) buf generate

# Records the present Go API, protos, commands and flags in api/, as promises that "lint" and "test" then hold us to.
baseline: linters
	$(with_tools) buf build proto --exclude-source-info -o api/protos.yaml
	go test -run '^TestBaseline$$' ./internal/apitest ./internal/cli ./cmd/rollcall-guard -renew

# Adds what this release stores to the golden files: make golden name=1.1.0
golden: build
	bash internal/golden/generate.sh "$(bin)" "$(name)"

linters:
	$(with_tools) sh tools/install-linters.sh "$(CURDIR)/.tools"

plugins:
	$(go_install) google.golang.org/protobuf/cmd/protoc-gen-go google.golang.org/grpc/cmd/protoc-gen-go-grpc
