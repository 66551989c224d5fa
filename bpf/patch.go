package bpf

//go:generate go run ./internal/tables patch/tables.h
//go:generate ../scripts/bpf2go.sh -target bpfel -no-global-types -type connection -type connection_key -type stage -type protocol -type cipher_kind -type tls_version -type connection_limit Patch patch/patch.c

// PlaceholderLetters are what the kernel recognises placeholders by: the letters whose HPACK
// Huffman codes are longest, so that a value's code fits where its placeholder's was.
const PlaceholderLetters = "BCDEFGHIJKLMNOPQRSTUVWXYZjkqvwxyz"
