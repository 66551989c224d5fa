version: "2"
run:
  build-tags: [cluster, compat, bench]
  allow-serial-runners: true
linters:
  default: standard
  enable: [misspell, revive]
  settings:
    revive:
      rules:
        - name: exported
  exclusions:
    # Unchecked Close, Flush, os.Remove and printing.
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
