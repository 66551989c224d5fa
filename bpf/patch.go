package bpf

//go:generate ../scripts/bpf2go.sh -target bpfel -no-global-types Patch patch/patch.c
