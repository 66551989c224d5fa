//go:build compat

package compat

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"getkloak.io/kloak/loader/javaagent"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const agentJar = testnet.Dir + "/agent.jar"

// tool gives the path of something that scripts/test-compat.sh has installed or built.
func tool(path string) string { return filepath.Join(os.Getenv("KLOAK_COMPAT_TOOLS"), path) }

// script gives the path of a client's source.
func script(name string) string {
	path, _ := filepath.Abs(filepath.Join("testdata", name)) // a wrong path fails the client
	return path
}

func TestMain(m *testing.M) {
	testnet.Main(m, dataplane.Install, func() error {
		if os.Getenv("KLOAK_COMPAT_TOOLS") == "" {
			return errors.New("run these tests with scripts/test-compat.sh, which installs their clients")
		}
		return os.WriteFile(agentJar, javaagent.Jar, 0o644)
	})
}
