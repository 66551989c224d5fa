// Package crypto checks the patch program's ciphers and codes, in the kernel, against published
// test vectors and against Go's.
package crypto

//go:generate ../../scripts/bpf2go.sh -target bpfel -output-suffix _test -no-global-types -type job -type cipher_kind wrappers c/wrappers.c
