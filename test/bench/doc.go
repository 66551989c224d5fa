// Package bench measures what Kloak costs, beside no Kloak and beside two sidecars. It is built
// with the tag `bench`, and run by scripts/bench.sh. docs/performance.md gives the method.
//
//	            the pods' CPU                   node            the server's CPU
//	direct   client ────────────────── eth0 ═══ veth ─────────┐
//	Kloak    client ────────────────── eth0 ═══ veth, patch ──┼──> nginx, or Go for large bodies
//	nginx    client ── lo ── nginx ─── eth0 ═══ veth ─────────┤    403 without the real value
//	HAProxy  client ── lo ── HAProxy ─ eth0 ═══ veth ─────────┘
package bench

//go:generate ../../scripts/bpf2go.sh -target bpfel -output-suffix _test -tags bench -no-global-types -type reading floor testdata/floor.c
