package bpf

//go:generate go run ./internal/tables common/tables.h
//go:generate ../scripts/bpf2go.sh -target bpfel -no-global-types -type connection -type connection_key -type stage -type protocol -type cipher_kind -type tls_version -type connection_limit -type segment_copy -type page_key -type proxy_limit -type proxy_network_key -type proxy_name -type tunnel_key -type reply -type reply_key Patch patch/patch.c

import (
	"path"

	"getkloak.io/kloak/bpf/internal/alphabet"
	"getkloak.io/kloak/bpf/internal/headers"
)

// PlaceholderLetters are what the kernel recognises placeholders by.
const PlaceholderLetters = alphabet.Letters

// IsControlHeader reports whether the kernel reads a request by that header, whose name is in lower
// case, and so never swaps in it.
func IsControlHeader(name string) bool {
	for _, header := range headers.Control {
		if matches, _ := path.Match(header.Name, name); matches {
			return true
		}
	}
	return false
}
