package bpf

//go:generate ../scripts/bpf2go.sh -target amd64,arm64 -no-global-types Keys keys/keys.c
