# Each target installs or builds what it needs. Builds are cached outside the
# checkout, by the go command and in ~/.cache/monok8s. docs/how-to/dist.md explains the variables.

BOARD   ?= qemu-aarch64
KUBE    ?= 1.36
# Looked up once, and only by a target that uses it.
VERSION ?= $(eval VERSION := $(or $(shell $(go_env) go run ./hack/kubeversion '$(KUBE)'),$(error KUBE=$(KUBE) has no version)))$(VERSION)
NEXT    ?= $(VERSION)-r1

# The payload is built with the same settings, so that all share compiled packages.
export CGO_ENABLED := 0
# GOGC makes the compiler faster. -toolexec keeps it away from ctl and the tests.
export GOFLAGS := $(GOFLAGS) -trimpath -gcflags=all=-dwarf=false "-toolexec=env GOGC=400"
export MONOK8S_MIRROR := $(MIRROR)
export PATH := $(PATH):/usr/sbin:/sbin
# Before version 4.4, make exports nothing to $(shell).
go_env = CGO_ENABLED=$(CGO_ENABLED) GOFLAGS='$(GOFLAGS)'

flag  = $(if $(2),--$(1) '$(2)')
flags = $(foreach value,$(2),--$(1) $(value))
# What the system is made of.
system = $(call flag,base,$(BASE)) $(call flag,mirror,$(MIRROR)) $(call flag,repo-keys,$(REPO_KEYS)) \
	$(call flag,rootfs,$(ROOTFS)) $(call flags,tools,$(TOOLS)) $(call flag,runtime,$(RUNTIME)) \
	$(call flag,kernel,$(KERNEL)) $(call flag,kernel-config,$(KERNEL_CONFIG)) $(call flag,modules,$(MODULES)) \
	$(call flag,overlay,$(OVERLAY))
inputs = --board $(BOARD) --kube $(KUBE) $(system) $(call flag,dtb,$(DTB)) \
	$(call flag,manifests,$(MANIFESTS)) $(call flags,images,$(IMAGES)) $(call flag,key,$(KEY))

release = out/monok8s-$(1)-$(BOARD).img.zst
build   = out/ctl image build $(inputs) --version $(1) --out $(call release,$(1))
has_kube = $(filter-out none,$(KUBE))
stamps  = $(shell git log -1 --format='-X $(info_pkg).revision=%H -X $(info_pkg).built=%cI' 2>/dev/null)
info_pkg = monok8s.io/monok8s/internal/buildinfo
tool    = go tool -modfile=$(CURDIR)/tools/go.mod
# Nodes in namespaces mostly wait.
e2e     = go test -tags e2e -count 1 -timeout 90m -parallel 3 -v ./e2e
soak_e2e = go test -tags e2e,soak -count 1 -timeout 2h -parallel 3 -v ./e2e

.PHONY: out/ctl out/kubectl image run demo dist test e2e cluster-payload e2e-node soak soak-boot soak-cluster soak-members soak-rollouts soak-conformance bench soak-faults soak-writes soak-fuzz lint generate deps-image deps-run deps-test deps-bench
.NOTPARALLEL:

out/ctl:
	@echo "Building $@"
	@go build -ldflags '$(stamps)' -o $@ ./cmd/ctl

out/kubectl:
	@go run ./hack/getkubectl $(KUBE) $@

deps-image deps-run deps-test deps-bench:
	@go run ./hack/deps $(@:deps-%=%) $(system)

image: deps-image out/ctl
	$(strip $(call build,$(VERSION)))

run: deps-run image $(if $(has_kube),out/kubectl)
	out/ctl vm up --image $(call release,$(VERSION))

# The next release is built first: an emulated control plane leaves little CPU.
demo: deps-run out/ctl
	$(if $(has_kube),,$(error make demo upgrades with kubectl, so KUBE can't be none))
	$(strip $(call build,$(NEXT)))
	@$(MAKE) --no-print-directory run
	out/ctl vm demo --image $(call release,$(NEXT)) --kubectl out/kubectl

# One of its releases is Debian's, whatever BASE is.
dist: out/ctl
	@go run ./hack/deps image
	go run ./hack/dist $(strip $(inputs)) --version $(VERSION)

# The test cache can't see what a guest runs, hence -count.
test: deps-test
	go test -count 1 -timeout 1h ./...

TIERS ?= API|Cluster|Node
e2e: deps-test
	$(e2e) -run '^Test($(TIERS))' -args -kube $(KUBE)

cluster-payload:
	@go run ./hack/payload 1.36 1.37

e2e-node: deps-run
	$(e2e) -run '^TestNode' -args -kube $(KUBE) -thorough -- $(strip $(system))

# Each part runs alone, too. docs/concepts/promise.md says what they do.
SEED ?= 0
CUTS ?= 250
CLUSTER_CUTS ?= 50
soak: soak-writes soak-fuzz soak-faults soak-cluster soak-members soak-rollouts soak-conformance
	$(MAKE) soak-boot SEED=0
	$(MAKE) soak-boot SEED=250

soak-boot: deps-test
	go test -count 1 -timeout 3h -v ./qemu -run '^TestPowerCuts' -args -seed $(SEED) -cuts $(CUTS)

soak-faults: deps-test
	go test -tags soak -count 1 -timeout 1h -v ./qemu -run '^TestSoak'
	$(soak_e2e) -run '^TestSoakFault'

soak-cluster: deps-test
	$(soak_e2e) -run '^TestSoakPowerCuts' -args -seed $(SEED) -cuts $(CLUSTER_CUTS)

# One cluster at a time: four nodes that upgrade fill two cores.
soak-members: deps-test
	$(soak_e2e) -parallel 1 -run '^TestSoakMembers'

soak-rollouts: deps-test
	$(soak_e2e) -parallel 1 -run '^TestSoakRollout'
	go test -count 1 -timeout 1h ./upgrade/rollout -run '^TestNoOrder' -rapid.checks 3000

soak-conformance: deps-test
	$(soak_e2e) -parallel 5 -run '^TestSoakConformance'

bench: deps-bench
	go test -tags e2e,bench -count 1 -timeout 3h -v ./e2e -run '^TestBench'

soak-writes: deps-test
	go test -count 1 -timeout 1h ./upgrade/agent -run 'PowerCutAfter|AnyRunOfCuts' -args -seed $(SEED) -seeds $(CUTS)

FUZZTIME ?= 3m
soak-fuzz:
	@set -e; for file in $$(git grep -l '^func Fuzz' '*_test.go'); do \
		for name in $$(grep -o '^func Fuzz[A-Za-z]*' $$file | cut -c6-); do \
			go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s; \
	done; done

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "not gofmt'd: $$unformatted"; exit 1; }
	go vet -tags e2e,soak,bench ./...
	$(tool) golangci-lint run --build-tags e2e,soak,bench ./...
	GOOS=darwin GOARCH=arm64 go vet ./cmd/ctl

generate:
	go generate ./api/...
	go test ./cmd/ctl -run TheReferenceOf -update
