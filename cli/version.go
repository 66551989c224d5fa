// Package cli holds what the commands kloakctl and kloakd have in common.
package cli

// Version is the release that this program was built from. Builds set it with
// -ldflags "-X getkloak.io/kloak/cli.Version=...".
var Version = "dev"
