// Package model drives the real patch program, one packet at a time, with seeded random
// conversations, policies, cuts and resends. What comes out is given to a real TLS server, and what
// that reads is compared with a plain model of the policy.
//
//	requests ─> HTTP/1.1 or HTTP/2 ─> records ─> segments ─> [patch] ─> crypto/tls ─> what was read
//	    └────── policy model ───────────────────────────────────────────────────────> what should be
//
// A longer run, or one conversation again:
//
//	go test ./test/model -exec $PWD/scripts/as-root.sh -conversations 1000000 -timeout 0
//	go test ./test/model -exec $PWD/scripts/as-root.sh -first 4711 -conversations 1 -v
package model
