// Package upgrade tests that no request notices an agent's death, restart, upgrade or rollback.
//
//	pod: one client process               node                        servers
//	  keep-alive HTTP/1.1      ═╗   ┌──────────────────────┐    ┌───────────────────────┐
//	  HTTP/2                    ╠═══╡ release 1 ⇄ release 2╞════╡ counts each request   │
//	  new name, new connection  ║   │ agents come and die  │    │ that lacks the value  │
//	  one endless upload       ═╝   └──────────────────────┘    └───────────────────────┘
package upgrade

import (
	"flag"
	"testing"

	"getkloak.io/kloak/test/testnet"
)

var rounds = flag.Int("rounds", 4, "the number of upgrades and rollbacks, and of kills")

var must = testnet.Must

func TestMain(m *testing.M) {
	testnet.Register("agent", runAgent)
	testnet.Register("client", runClient)
	testnet.Main(m)
}
