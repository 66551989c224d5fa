//go:build bench

package bench

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
)

// barePod is a pod of which there can be hundreds. Unlike testnet's, it has no process of its own,
// and adds nothing to the neighbour table's count, whose limit holds for the whole machine.
type barePod struct {
	testnet.Namespace
	network    maps.Network
	cgroup     *os.File
	credential string
}

var barePodCount int

// newBarePod makes a pod that lasts as long as the node.
func newBarePod(t *testing.T) *barePod {
	t.Helper()
	barePodCount++
	p := &barePod{Namespace: testnet.Namespace{Name: fmt.Sprint("bare", barePodCount)}}
	cgroup := filepath.Join(testnet.Cgroup, p.Name)
	testnet.Must(t, errors.Join(os.Mkdir(cgroup, 0o755), p.connect(barePodCount)))
	var cgroupErr, networkErr error
	p.cgroup, cgroupErr = os.Open(cgroup)
	p.network, networkErr = loader.FindNetwork(p.Path())
	testnet.Must(t, errors.Join(cgroupErr, networkErr))
	return p
}

// end is one end of a veth.
type end struct {
	name string
	mac  net.HardwareAddr
	addr netip.Addr
}

func (p *barePod) connect(number int) error {
	high, low := byte(number>>8), byte(number)
	outer := end{p.Name, net.HardwareAddr{2, 0, 0, 0, high, low}, netip.MustParseAddr("169.254.1.1")}
	inner := end{"eth0", net.HardwareAddr{2, 0, 0, 1, high, low}, netip.AddrFrom4([4]byte{10, 245, high, low})}

	var namespace netns.NsHandle
	if err := testnet.Node.Do(func() (err error) { namespace, err = netns.NewNamed(p.Name); return err }); err != nil {
		return err
	}
	defer namespace.Close()
	veth := netlink.NewVeth(netlink.LinkAttrs{Name: outer.name, HardwareAddr: outer.mac, Index: 10000 + number, TxQLen: -1})
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = inner.name, inner.mac, netlink.NsFd(namespace)
	return errors.Join(
		netlink.LinkAdd(veth),
		outer.raise(inner),
		p.Do(func() error {
			return errors.Join(inner.raise(outer), netlink.RouteAdd(&netlink.Route{Gw: outer.addr.AsSlice()}))
		}),
	)
}

// raise sets an end up, with a route and a permanent neighbour entry for the other.
func (e end) raise(other end) error {
	link, err := netlink.LinkByName(e.name)
	if err != nil {
		return err
	}
	index := link.Attrs().Index
	return errors.Join(
		os.WriteFile("/proc/sys/net/ipv6/conf/"+e.name+"/disable_ipv6", []byte("1"), 0),
		netlink.AddrAdd(link, &netlink.Addr{IPNet: netlink.NewIPNet(e.addr.AsSlice())}),
		netlink.LinkSetUp(link),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: netlink.NewIPNet(other.addr.AsSlice()), Scope: netlink.SCOPE_LINK}),
		netlink.NeighAdd(&netlink.Neigh{LinkIndex: index, IP: other.addr.AsSlice(), HardwareAddr: other.mac, State: netlink.NUD_PERMANENT}),
	)
}

// Command prepares a command for the pod's cgroup. It must be started through [barePod.Do].
func (p *barePod) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = []string{"SSL_CERT_FILE=" + testnet.CAFile, "SSL_CERT_DIR=/nonexistent"}
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(p.cgroup.Fd())}
	return cmd
}

// fleet is an installation with bare pods.
type fleet struct {
	*node
	pods []*barePod
}

// grow brings the fleet to so many attached pods, and binds each to new values. Half of them are for
// the API, which accepts the last. The pods run one client, which is probed as an image's file is.
func (f *fleet) grow(t *testing.T, pods, valuesEach int, api *server, client string) {
	t.Helper()
	for len(f.pods) < pods {
		f.pods = append(f.pods, newBarePod(t))
	}
	f.desired.Pods, f.desired.Secrets = nil, nil
	for _, p := range f.pods {
		secrets := make([]maps.Secret, valuesEach)
		for i := range secrets {
			value, host, left := newValue(), api.Name, valuesEach-1-i
			if left == 0 {
				value = api.Value
			} else if left%2 == 1 {
				host = fmt.Sprintf("host%d.%s.example.test", i, p.Name)
			}
			secrets[i] = newSecret(t, fmt.Sprint(p.Name, "-", i), value, host, "auth")
			// A node takes fewer values with rules.
			if left > 0 {
				secrets[i].Policy.Allow = nil
			}
		}
		p.credential = secrets[valuesEach-1].Placeholder
		f.want(p.network, p.Name, secrets...)
	}
	f.reconcile(t)
	testnet.Must(t, f.Probes().AttachFile(f.pods[0].network.ID, client))
}

func (f *fleet) reconcile(t *testing.T) {
	t.Helper()
	testnet.Must(t, f.State().Sync(f.desired))
	for _, p := range f.pods {
		testnet.Must(t, f.AttachPod(p.network, p.Path(), p.cgroup.Name()))
	}
}

func (f *fleet) route(name string, p *barePod, api *server) route {
	return route{name: name, pod: p, to: api, credential: p.credential, node: f.node}
}
