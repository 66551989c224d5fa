PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
GO_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X getkloak.io/kloak/cli.Version=$(VERSION)'

.PHONY: build bin/kloakctl bin/kloakd install demo test test-cluster test-compat test-dist test-kernels bench lint generate check-generated image dist clean

build: bin/kloakctl bin/kloakd

bin/kloakctl bin/kloakd:
	$(GO_BUILD) -o $@ ./cli/$(@F)

install: build
	install -D -m 0755 -t $(DESTDIR)$(PREFIX)/bin bin/kloakctl bin/kloakd

demo: bin/kloakctl
	@scripts/as-root.sh bin/kloakctl demo

test test-cluster test-compat test-dist test-kernels bench lint:
	scripts/$@.sh

generate:
	scripts/need.sh clang-19 llvm-19 libbpf-dev linux-libc-dev
	go generate ./...

check-generated: generate
	@changed=$$(git status --porcelain); [ -z "$$changed" ] || { \
		echo "These differ from the last commit after 'make generate'. Commit them:"; \
		echo "$$changed"; exit 1; }

image:
	go run ./scripts/image -version $(VERSION) -o dist/kloak-image.tar

dist:
	VERSION=$(VERSION) scripts/dist.sh

clean:
	rm -rf bin dist
