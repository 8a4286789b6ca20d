VERSION      := $(shell sed -n 's/^Version: *//p' rpm/gresgen.spec)
BUILD_NUMBER := 1
PREFIX       ?= /usr/local
SYSCONFDIR   ?= /etc
ARCHES       := amd64 arm64
BUILDDIR     := $(CURDIR)/build
RPMDIR       := $(BUILDDIR)/rpm
DEBDIR       := $(BUILDDIR)/deb
DIST         := gresgen-$(VERSION)
SHARE        := $(DESTDIR)$(PREFIX)/share
SCRIPTS      := $(DESTDIR)$(PREFIX)/libexec/gresgen
UNITS        := $(DESTDIR)$(PREFIX)/lib/systemd/system
SLURM_SCRIPTS := packaging/slurm/healthcheck packaging/slurm/prolog packaging/slurm/epilog packaging/slurm/mail
SOURCES      := CHANGELOG.md LICENSE Makefile README.md go.mod go.sum cmd docs examples gres internal packaging rpm rsmi slurmconf tests
GO_BUILD     := go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
# With FOR_ARCH, install takes a second program, built for that architecture. The native one prints the completions.
CROSS        := $(if $(FOR_ARCH),$(filter-out $(shell go env GOHOSTARCH),$(FOR_ARCH)))
PROGRAM      := bin/gresgen$(CROSS:%=-%)

export CGO_ENABLED := 0

.PHONY: build version demo test test-quick test-on test-hardware golden fuzz bench lint install install-systemd dist rpm deb binaries release clean

build:
	$(GO_BUILD) -o bin/gresgen ./cmd/gresgen
	$(if $(CROSS),GOARCH=$(CROSS) $(GO_BUILD) -o $(PROGRAM) ./cmd/gresgen)

version:
	@echo $(VERSION)

demo: build
	bin/gresgen detect --from examples/mi250x.snapshot
	bin/gresgen usage --from examples/usage.json

# NO_SKIPS=1 makes a skipped test a failure.
test:
	go test -json -count=1 -timeout 40m -parallel 6 ./... | go run ./tests/summary $(if $(NO_SKIPS),-no-skips)

# The tests beside the code, with the share of its statements that they reach. They need only Go.
QUICK := ./cmd/... ./gres/... ./internal/... ./rsmi/... ./slurmconf/...
test-quick:
	mkdir -p $(BUILDDIR)
	go test -coverpkg "$$(echo $(QUICK) | tr ' ' ,)" -coverprofile $(BUILDDIR)/cover.out $(QUICK) >$(BUILDDIR)/quick.log || \
		{ cat $(BUILDDIR)/quick.log; exit 1; }
	go tool cover -func $(BUILDDIR)/cover.out | tail -n 1

# The end-to-end tests on another Debian release's Slurm. Of the packages, it tests only the debs, as built here.
RELEASE ?= trixie
test-on:
	$(MAKE) deb ARCHES=$$(dpkg --print-architecture) BUILDDIR=$(CURDIR)/build/test-on
	GRESGEN_TEST_DEBS=$(CURDIR)/build/test-on tests/on-debian $(RELEASE) go test -json -count=1 -timeout 20m -parallel 6 -skip 'Package|FromSource|Released|Arm64|Torchrun|RealKernel' ./tests ./internal/node/hook | \
		go run ./tests/summary $(if $(NO_SKIPS),-no-skips)

# Holds gresgen against nvidia-smi or amd-smi on this machine's GPUs. It needs neither root nor Slurm.
test-hardware:
	mkdir -p $(BUILDDIR)
	go run ./tests/hardware $(BUILDDIR)/hardware.snapshot

golden:
	UPDATE_GOLDEN=1 go test -count=1 ./cmd/...

FUZZTIME ?= 30s
fuzz:
	set -e; grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' cmd gres internal slurmconf | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s "./$$(dirname "$$file")"; done

BENCH ?= .
bench:
	go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 1h ./tests

lint:
	go vet ./...
	golangci-lint run ./...
	shellcheck .ci/run tests/on-debian tests/unpack-deb packaging/openhpc/add-gresgen.sh examples/verify.sbatch $(SLURM_SCRIPTS) packaging/slurm/gresgen.nhc
	shellcheck packaging/notices packaging/debian/*.postinst packaging/debian/*.postrm
	actionlint .github/workflows/*.yml

# sudo often hides Go, and then this installs what `make` has built.
install: $(if $(shell command -v go),build)
	@test -x $(PROGRAM) || { echo 'Go is not on the PATH: run `make` first, as a user who has it.' >&2; exit 1; }
	install -D -m 755 $(PROGRAM) $(DESTDIR)$(PREFIX)/bin/gresgen
	install -d $(DESTDIR)$(SYSCONFDIR)/gresgen/conf.d $(SHARE)/bash-completion/completions $(SHARE)/zsh/site-functions $(SHARE)/fish/vendor_completions.d
	test -e $(DESTDIR)$(SYSCONFDIR)/gresgen/gresgen.conf || install -m 644 packaging/gresgen.conf $(DESTDIR)$(SYSCONFDIR)/gresgen/
	install -D -m 644 packaging/man/gresgen.1 $(SHARE)/man/man1/gresgen.1
	install -D -m 644 packaging/man/gresgen.conf.5 $(SHARE)/man/man5/gresgen.conf.5
	install -D -m 644 -t $(SHARE)/doc/gresgen packaging/prometheus/alerts.yml packaging/grafana/gresgen.json
	install -D -m 755 -t $(SCRIPTS) $(SLURM_SCRIPTS)
	install -m 644 packaging/slurm/gresgen.nhc $(SCRIPTS)
ifeq ($(filter /usr /usr/local,$(PREFIX)),)
	sed -i 's|/usr/local/sbin:|$(PREFIX)/bin:&|' $(SCRIPTS)/*
endif
ifneq ($(PREFIX),/usr)
	@# The manual names the packages' path. A package's own scripts stay.
	-install -d $(DESTDIR)/usr/libexec/gresgen && cd $(DESTDIR)/usr/libexec/gresgen && for name in $(notdir $(wildcard packaging/slurm/*)); do \
		test -f $$name -a ! -L $$name || ln -sf $(PREFIX)/libexec/gresgen/$$name .; done
endif
	bin/gresgen completion bash >$(SHARE)/bash-completion/completions/gresgen
	bin/gresgen completion zsh >$(SHARE)/zsh/site-functions/_gresgen
	bin/gresgen completion fish >$(SHARE)/fish/vendor_completions.d/gresgen.fish

# The slurmd hook, the empty fragment and the daemon's unit.
install-systemd:
	install -D -m 644 packaging/systemd/tmpfiles.conf $(DESTDIR)$(PREFIX)/lib/tmpfiles.d/gresgen.conf
	install -d $(UNITS)/slurmd.service.d
	umask 022; sed 's|/usr/bin/gresgen|$(PREFIX)/bin/gresgen|' packaging/systemd/slurmd-gresgen.conf >$(UNITS)/slurmd.service.d/50-gresgen.conf
	umask 022; sed 's|/usr/bin/gresgen|$(PREFIX)/bin/gresgen|' packaging/systemd/gresgen.service >$(UNITS)/gresgen.service
ifeq ($(DESTDIR),)
	systemd-tmpfiles --create $(PREFIX)/lib/tmpfiles.d/gresgen.conf
	if test -d /run/systemd/system; then systemctl daemon-reload; fi
endif

# The sources with their Go modules, so that rpmbuild needs no network.
dist:
	rm -rf $(RPMDIR)/stage
	mkdir -p $(RPMDIR)/stage/$(DIST) $(RPMDIR)/SOURCES
	cp -r $(SOURCES) $(RPMDIR)/stage/$(DIST)
	cd $(RPMDIR)/stage/$(DIST) && go mod vendor
	tar -C $(RPMDIR)/stage --owner=0 --group=0 --mode=go=rX --sort=name -czf $(RPMDIR)/SOURCES/$(DIST).tar.gz $(DIST)
	rm -rf $(RPMDIR)/stage

# --nodeps, because Go may not come from an RPM.
RPM_ARCHES := $(shell uname -m)
rpm: dist
	set -e; for arch in $(RPM_ARCHES); do \
		rpmbuild -ba --nodeps --target $$arch --define '_topdir $(RPMDIR)' --define 'build_number $(BUILD_NUMBER)' rpm/gresgen.spec; done

# --no-check-builddeps, because Go may not come from a deb. The first architecture's run builds the packages for all.
deb:
	rm -rf $(DEBDIR) $(BUILDDIR)/gresgen*.deb
	set -e; kinds=any,all; for arch in $(ARCHES); do \
		stage=$(DEBDIR)/$$arch; \
		mkdir -p $$stage; \
		cp -r $(SOURCES) $(wildcard vendor) packaging/debian $$stage; \
		sed -e 's/@VERSION@/$(VERSION)-$(BUILD_NUMBER)/' -e "s/@DATE@/$$(date -R -u $${SOURCE_DATE_EPOCH:+-d @$$SOURCE_DATE_EPOCH})/" \
			-e "s/@MAINTAINER@/$$(sed -n 's/^Maintainer: //p' packaging/debian/control)/" packaging/debian/changelog.in >$$stage/debian/changelog; \
		(cd $$stage && MAKEFLAGS= DEB_BUILD_OPTIONS=nocheck dpkg-buildpackage --build=$$kinds --host-arch $$arch --no-check-builddeps --no-pre-clean --no-sign); \
		kinds=any; \
	done
	mv $(DEBDIR)/*.deb $(BUILDDIR)
	rm -rf $(DEBDIR)

binaries:
	set -e; for arch in $(ARCHES); do GOOS=linux GOARCH=$$arch $(GO_BUILD) -o $(BUILDDIR)/$(DIST)-linux-$$arch ./cmd/gresgen; done

# The files that the release workflow publishes.
release: RPM_ARCHES := $(subst amd64,x86_64,$(subst arm64,aarch64,$(ARCHES)))
release: rpm deb binaries
	rm -rf $(BUILDDIR)/release
	mkdir $(BUILDDIR)/release
	cp $(RPMDIR)/SOURCES/$(DIST).tar.gz $(RPMDIR)/SRPMS/$(DIST)-$(BUILD_NUMBER).*rpm $(RPMDIR)/RPMS/*/*-$(VERSION)-$(BUILD_NUMBER).*rpm \
		$(BUILDDIR)/gresgen*.deb $(ARCHES:%=$(BUILDDIR)/$(DIST)-linux-%) LICENSE $(BUILDDIR)/release
	packaging/notices >$(BUILDDIR)/release/NOTICES
	cd $(BUILDDIR)/release && sha256sum -- * >../SHA256SUMS && mv ../SHA256SUMS .

clean:
	rm -rf bin build
