package bpf

//go:generate ../scripts/bpf2go.sh -target amd64,arm64 -no-global-types -type hook_kind -type notice -type file_identity Keys keys/keys.c
