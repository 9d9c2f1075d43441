# Each target installs or builds what it needs. Builds are cached outside the
# checkout, by the go command and in ~/.cache/monok8s.

BOARD   ?= qemu-aarch64
KUBE    ?= 1.36
VERSION ?= v1.36.3
NEXT    ?= $(VERSION)-r1
# A Debian mirror. Empty takes mmdebstrap's own.
MIRROR  ?=

# The payload is built with the same settings, so that all share compiled packages.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath
export MONOK8S_MIRROR := $(MIRROR)
export PATH := $(PATH):/usr/sbin:/sbin

release = out/monok8s-$(1)-$(BOARD).img.zst
build   = out/ctl image build --board $(BOARD) --kube $(KUBE) --version $(1) --out $(call release,$(1)) $(if $(MIRROR),--mirror $(MIRROR))
stamps  = $(shell git log -1 --format='-X $(info_pkg).revision=%H -X $(info_pkg).built=%cI' 2>/dev/null)
info_pkg = monok8s.io/monok8s/internal/buildinfo
tool    = go tool -modfile=$(CURDIR)/tools/go.mod

.PHONY: out/ctl out/kubectl image run demo test e2e lint generate deps-image deps-run deps-test
.NOTPARALLEL:

out/ctl:
	@echo "Building $@"
	@go build -ldflags '$(stamps)' -o $@ ./cmd/ctl

out/kubectl:
	@go run ./rootfs/getkubectl $(KUBE) $@

deps-image deps-run deps-test:
	@go run ./hack/deps $(@:deps-%=%)

image: deps-image out/ctl
	$(call build,$(VERSION))

run: deps-run image out/kubectl
	out/ctl vm up --image $(call release,$(VERSION))

# The next release is built first: an emulated control plane leaves little CPU.
demo: deps-run out/ctl
	$(call build,$(NEXT))
	@$(MAKE) --no-print-directory run
	out/ctl vm demo --image $(call release,$(NEXT)) --kubectl out/kubectl

# The test cache can't see what a guest runs, hence -count.
test: deps-test
	go test -count 1 -timeout 30m ./...

e2e: deps-test
	go test -tags e2e -count 1 -timeout 90m -v ./e2e

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "not gofmt'd: $$unformatted"; exit 1; }
	go vet -tags e2e ./...
	$(tool) golangci-lint run --build-tags e2e ./...
	GOOS=darwin GOARCH=arm64 go vet ./cmd/ctl

generate:
	go generate ./api/...
