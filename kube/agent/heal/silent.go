package heal

import (
	"errors"
	"fmt"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
)

// Silence is how long a connection to an expired address may go without a packet from its server.
const Silence = time.Duration(bpf.NamesExpiryLimitPATIENCE_MIN) * time.Second

// CloseSilent closes a pod's connections to expired addresses whose server has long sent nothing.
// One that is answered is still with the server that it began with, and stays. One that is not could
// be kept until the address has a new owner, whom the pod can tell how to take it over.
func CloseSilent(l *loader.Loader, pod maps.PodID, netns string, silence time.Duration) (closed int, err error) {
	silent, err := silentSockets(netns, silence)
	if err != nil || len(silent) == 0 {
		return 0, err
	}
	proxies, err := l.State().Proxies()
	if err != nil {
		return 0, err
	}
	var expired []socket
	for _, s := range silent {
		c, err := l.State().Connection(pod, s.local, s.remote)
		if err != nil {
			return 0, err
		}
		if c == nil {
			continue
		}
		for _, name := range peerNames(c, proxies) {
			if hasExpired, err := l.HasExpired(pod, name, s.remote.Addr()); err != nil {
				return 0, err
			} else if hasExpired {
				expired = append(expired, s)
				break
			}
		}
	}
	return closeSockets(netns, expired)
}

// peerNames gives those under which the pod may have found a connection's address. A tunnel's is
// its proxy's.
func peerNames(c *maps.Connection, proxies []maps.Proxy) []string {
	names := []string{c.Host}
	for _, proxy := range proxies {
		if proxy.Host.IsName() && (proxy.Port == 0 || proxy.Port == c.Remote.Port()) {
			names = append(names, proxy.Host.Name())
		}
	}
	return names
}

// silentSockets takes any state, since a connection that is half closed can still send.
func silentSockets(netns string, silence time.Duration) (sockets []socket, err error) {
	err = loader.InNetns(netns, func() error {
		for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
			found, err := netlink.SocketDiagTCPInfo(family)
			if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
				return fmt.Errorf("list the pod's sockets, which needs a kernel with CONFIG_INET_TCP_DIAG: %w", err)
			}
			for _, f := range found {
				if f.TCPInfo != nil && time.Duration(min(f.TCPInfo.Last_ack_recv, f.TCPInfo.Last_data_recv))*time.Millisecond >= silence {
					id := f.InetDiagMsg.ID
					sockets = append(sockets, socket{Socket: f.InetDiagMsg, local: endpoint(id.Source, id.SourcePort), remote: endpoint(id.Destination, id.DestinationPort)})
				}
			}
		}
		return nil
	})
	return sockets, err
}
