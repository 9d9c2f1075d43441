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
tool    = go tool -modfile=$(CURDIR)/hack/tools/go.mod
phase   = .ci/phase
sudo    = $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: out/ctl out/kubectl deps-image deps-run deps-test deps-unit deps-bench image run demo sandbox dist lint \
	generate bench test e2e e2e-node host-payload guest-payload tier-Boot tier-API tier-Cluster tier-Node \
	soak soak-races soak-writes soak-fuzz soak-faults soak-cluster soak-members soak-rollouts soak-conformance \
	soak-boot soak-released soak-life soak-app soak-addons soak-data soak-emulated soak-boards demo-fallback
.NOTPARALLEL:

out/ctl:
	@echo "Building $@"
	@go build -ldflags '$(stamps)' -o $@ ./cmd/ctl

out/kubectl:
	@go run ./hack/getkubectl $(KUBE) $@

deps-image deps-run deps-test deps-unit deps-bench:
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

demo-fallback: override MANIFESTS = qemu/demo/broken-app
demo-fallback: deps-run out/ctl
	$(if $(has_kube),,$(error make demo-fallback upgrades with kubectl, so KUBE can't be none))
	$(strip $(call build,$(VERSION)-r99))
	@$(MAKE) --no-print-directory run
	out/ctl vm demo --image $(call release,$(VERSION)-r99) --kubectl out/kubectl --expect-fallback

# Only the last step needs root, so the build uses the caller's own go command and caches.
sandbox: override BOARD = namespaces-amd64
sandbox: deps-image out/ctl $(if $(has_kube),out/kubectl)
	$(strip $(call build,$(VERSION)))
	$(strip $(sudo) out/ctl sandbox up --image $(call release,$(VERSION)))

# dist always includes a Debian release, whatever BASE is.
dist: out/ctl
	@go run ./hack/deps image
	go run ./hack/dist $(strip $(inputs)) --version $(VERSION)

# golangci-lint includes go vet. The last line checks that ctl still compiles for a Mac.
lint:
	@unformatted=$$(gofmt -l .) || exit; test -z "$$unformatted" || { echo "not gofmt'd: $$unformatted"; exit 1; }
	$(tool) golangci-lint run --build-tags e2e,soak,bench ./...
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/ctl

generate:
	go generate ./api/...
	go test ./cmd/ctl -run TheReferenceOf -update

# -count turns off the test cache, which can't see what a child process or a guest runs. make lint runs go vet.
go_test = go test -count 1 -vet off
# Tests spend some of their time waiting, so it takes more tests than CPUs to keep the CPUs busy.
jobs = $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 1)))

# The race detector needs cgo, but only in the test binaries: -exec turns cgo off again for the programs that they
# build, and the tags keep the name lookups in Go, as they are in ctl. Compression and deltas are not instrumented,
# because that would make them many times slower. Leave no package out that uses sync.Map: the linker may keep its copy
# of that generic code, and the detector then reports races wherever a sync.Map is used.
race = -race -tags netgo,osusergo -exec 'env CGO_ENABLED=0 GORACE=atexit_sleep_ms=0' \
	-gcflags 'github.com/klauspost/compress/...=-dwarf=false -race=false' \
	-gcflags 'monok8s.io/monok8s/image/delta=-dwarf=false -race=false'

race_test = env CGO_ENABLED=1 $(go_test) $(race) -timeout 30m

# Only ./node has tests that -short leaves out. It takes the longest, so it starts first.
test: deps-unit
	@$(phase) 'Unit tests' $(race_test) -short -p $(jobs) ./node ./...
	@$(phase) 'Stories of the agent' $(go_test) -timeout 30m -parallel $$((2 * $(jobs))) ./node

# Nodes in namespaces mostly wait, so three tests share two CPUs well.
e2e      = $(go_test) -tags e2e -timeout 90m -parallel 3 -v ./e2e
soak_e2e = $(go_test) -tags e2e,soak -timeout 2h -parallel 3 -v ./e2e

# A tier is the tests whose names start with Test and the tier's name.
TIERS ?= Boot|API|Cluster|Node
e2e: $(addprefix tier-,$(subst |, ,$(TIERS)))

tier-Boot: deps-test
	@$(phase) 'Boot tier' $(go_test) -tags e2e -timeout 1h -parallel $(jobs) -v ./qemu -run '^TestBoot'

tier-API tier-Cluster: host-payload
tier-Node: host-payload guest-payload
tier-API tier-Cluster tier-Node: tier-%: deps-test
	@$(phase) '$* tier' $(e2e) -run '^Test$*' -args -kube $(KUBE)

# Kubernetes is compiled before the tests start, so that no running node has to compete with the compiler.
host-payload:
	@$(phase) 'Kubernetes for this machine' go run ./hack/payload $(KUBE)

guest-payload:
	@$(phase) 'Kubernetes for QEMU' go run ./hack/payload -arch arm64 $(KUBE)

# The node tier's long test, on the user's own base.
e2e-node: deps-run
	$(soak_e2e) -run '^TestSoakNode' -args -board $(BOARD) -kube $(KUBE) -- $(strip $(system))

# Each part also runs alone. docs/reference/tested.md says what they do.
SEED ?= 0
CUTS ?= 250
CLUSTER_CUTS ?= 50
FAULTS ?= 100
FUZZTIME ?= 1m
soak: soak-races soak-writes soak-fuzz soak-faults soak-cluster soak-members soak-rollouts soak-conformance soak-released \
	soak-life soak-app soak-addons soak-data soak-emulated soak-boards e2e-node
	$(MAKE) soak-boot SEED=0
	$(MAKE) soak-boot SEED=250

soak-races:
	$(race_test) ./node

soak-writes: deps-test
	$(go_test) -timeout 1h ./upgrade/agent -run 'PowerCutAfter|AnyRunOfCuts' -args -seed $(SEED) -seeds $(CUTS)

# Go 1.26 sometimes takes the end of FUZZTIME for a failure, with no other words than these: go.dev/issue/75804.
soak-fuzz:
	@for file in $$(grep -rl --include '*_test.go' --exclude-dir out '^func Fuzz' .); do \
		for name in $$(grep -o '^func Fuzz[A-Za-z0-9_]*' $$file | cut -c6-); do \
			said=$$(go test $$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s 2>&1) || \
				echo "$$said" | grep -qx '    context deadline exceeded' || { echo "$$said"; exit 1; }; \
			echo "$$file $$name: $$(echo "$$said" | grep -o 'execs: [0-9]*' | tail -n 1)"; \
	done; done

# This also runs every soak test in ./e2e that has no target of its own.
soak-faults: deps-test
	$(go_test) -tags e2e,soak -timeout 1h -v ./qemu -run '^TestSoak' -skip '^TestSoak(PC|Pi)'
	$(soak_e2e) -run '^TestSoak' -skip '^TestSoak(PowerCuts|Members|Rollout|Conformance|Released|Node|Life|App|Addons|Data|Emulated)'

soak-cluster: deps-test
	$(soak_e2e) -run '^TestSoakPowerCuts' -args -seed $(SEED) -cuts $(CLUSTER_CUTS)

# One cluster at a time: four nodes that upgrade fill two cores.
soak-members: deps-test
	$(soak_e2e) -parallel 1 -run '^TestSoakMembers'

soak-rollouts: deps-test
	$(soak_e2e) -parallel 1 -run '^TestSoakRollout'
	$(go_test) -timeout 1h ./upgrade/rollout -run '^TestNoOrder' -rapid.checks 3000

soak-conformance: deps-test
	$(soak_e2e) -parallel 5 -run '^TestSoakConformance'

soak-released: deps-test
	$(soak_e2e) -run '^TestSoakReleased'

soak-life: deps-test
	$(soak_e2e) -run '^TestSoakLife' -skip RandomFaults
	$(soak_e2e) -timeout 4h -run '^TestSoakLifeUnderRandomFaults' -args -seed $(SEED) -faults $(FAULTS)

soak-app: deps-test
	$(soak_e2e) -run '^TestSoakAppThatAReleaseBreaks'
	$(soak_e2e) -run '^TestSoakApp' -skip ThatAReleaseBreaks -args -seed $(SEED) -cuts $(CLUSTER_CUTS)

soak-addons: deps-test
	$(soak_e2e) -parallel 1 -run '^TestSoakAddons'

soak-data: deps-test
	$(go_test) ./backup/repository -args -exhaustive
	$(soak_e2e) -parallel 1 -run '^TestSoakData'

soak-emulated: deps-run
	$(soak_e2e) -run '^TestSoakEmulated' -args -kube $(KUBE) -- $(strip $(system))

# The UEFI boards run the same stories as QEMU's own board.
soak-boards: deps-test
	$(go_test) -tags e2e,soak -timeout 1h -v ./qemu -run '^TestSoak(PC|Pi)'
	@set -e; for board in uefi-amd64 uefi-arm64; do \
		$(go_test) -tags e2e,soak -timeout 2h -v ./qemu -run '^Test(BootGood|Soak)' -skip '^TestSoak(PC|Pi)' -args -board $$board; \
		$(MAKE) soak-boot BOARD=$$board CUTS=100; \
	done
	$(MAKE) e2e-node BOARD=uefi-amd64

soak-boot: deps-test
	$(go_test) -tags e2e -timeout 3h -v ./qemu -run '^TestBootAfterPowerCuts' -args -board $(BOARD) -seed $(SEED) -cuts $(CUTS)

bench: deps-bench
	$(go_test) -tags e2e,bench -timeout 3h -v ./e2e -run '^TestBench'
