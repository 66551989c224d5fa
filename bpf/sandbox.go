package bpf

// The programs that connect the sandbox of `kloakctl run` to the machine. They are no part of the
// data plane: nothing of theirs is pinned, and Specs leaves them out.
//go:generate ../scripts/bpf2go.sh -target bpfel -no-global-types -type syn -type sandbox_constant Sandbox sandbox/sandbox.c
