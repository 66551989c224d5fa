package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"getkloak.io/kloak/maps"
)

const (
	resolvConfPath = "/etc/resolv.conf"
	hostsPath      = "/etc/hosts"
	nsswitchPath   = "/etc/nsswitch.conf"
)

// Machine is what a sandbox reaches, and how it resolves names.
type Machine struct {
	ResolvConf, Hosts, NSSwitch string       // the contents of those files
	Proxies                     []maps.Proxy // that are trusted
	Dial                        func(ctx context.Context, network, address string) (net.Conn, error)
}

// ThisMachine reads the machine's own settings.
func ThisMachine() (Machine, error) {
	m := Machine{Dial: (&net.Dialer{}).DialContext, Proxies: ownProxies(os.Getenv)}
	for path, contents := range map[string]*string{resolvConfPath: &m.ResolvConf, hostsPath: &m.Hosts, nsswitchPath: &m.NSSwitch} {
		text, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Machine{}, fmt.Errorf("learn how this machine resolves names: %w", err)
		}
		*contents = string(text)
	}
	return m, nil
}
