package model

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestMain(m *testing.M) { testnet.Main(m, dataplane.Install) }

var (
	podAddrs    = []netip.Addr{netip.MustParseAddr("10.244.9.1"), netip.MustParseAddr("fd00:244:9::1")}
	serverAddrs = []netip.Addr{netip.MustParseAddr("100.99.0.1"), netip.MustParseAddr("2001:db8:99::1")}
)

// A test run's packets arrive on the loopback interface, so the node's namespace plays the pod.
const loopbackIndex = 1

type kernel struct {
	pod            uint64
	patch, replies *ebpf.Program
	state          *maps.State
	lastFirst      uint32 // the first sequence number of the last connection
}

func newKernel(t testing.TB) *kernel {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	testnet.Must(t, err)
	defer func() { _ = unix.Close(socket) }()
	cookie, err := unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	testnet.Must(t, err)
	return &kernel{cookie, dataplane.Loader.Program("patch"), dataplane.Loader.Program("replies"), dataplane.Loader.State(), 0}
}

// bind makes the pod anew, with these secrets.
func (k *kernel) bind(t testing.TB, secrets []*secret) {
	testnet.Must(t, k.state.Sync(maps.Desired{}))
	k.rebind(t, secrets)
}

// rebind leaves the pod its connections.
func (k *kernel) rebind(t testing.TB, secrets []*secret) {
	var desired maps.Desired
	pod := maps.Pod{Name: "model", Network: maps.Network{ID: maps.PodID(k.pod), Veth: loopbackIndex, Addresses: podAddrs}}
	for _, s := range secrets {
		declared := s.declared(t)
		declared.Policy.Mask = maskOf(s)
		desired.Secrets = append(desired.Secrets, declared)
		pod.Secrets = append(pod.Secrets, s.name)
	}
	desired.Pods = []maps.Pod{pod}
	testnet.Must(t, k.state.Sync(desired))
}

// connect does what the sockops program does for a connect to the host's virtual IP.
func (k *kernel) connect(t testing.TB, f flow, first uint32, host string) {
	connection := bpf.PatchConnection{Stage: bpf.PatchStageSTAGE_SYN, Key: f.key(k.pod), Id: uint64(f.clientPort)<<16 | uint64(f.serverPort)}
	copy(connection.Destination.Name.Text[:], host)
	testnet.Must(t, k.state.Map("connections").Put(connection.Key, &connection))
	// The last connection between these ports had the same id.
	k.forget(t, "reply_streams", connection.Id)
	k.forget(t, "request_lines", connection.Id)
	k.forget(t, "unanswered", uint64(k.lastFirst))
	k.lastFirst = first
	slot := uint32(f.clientPort^f.serverPort) % uint32(bpf.PatchConnectionLimitPORT_SLOTS)
	testnet.Must(t, k.state.Map("port_slots").Put(slot, [2]uint64{1 | 1<<32}))
	k.offerKeys(t, nil)
}

// forget does what the end of an earlier connection would have done.
func (k *kernel) forget(t testing.TB, name string, key uint64) {
	if err := k.state.Map(name).Delete([2]uint64{k.pod, key}); !errors.Is(err, ebpf.ErrKeyNotExist) {
		testnet.Must(t, err)
	}
}

func (k *kernel) connection(t testing.TB, f flow) (connection bpf.PatchConnection) {
	testnet.Must(t, k.state.Map("connections").Lookup(f.key(k.pod), &connection))
	return connection
}

// offerKeys stands in for the probes. It also clears the pod's counters.
func (k *kernel) offerKeys(t testing.TB, keys []bpf.StateKey) {
	var page bpf.StateKeyPage
	copy(page.Keys[:], keys)
	testnet.Must(t, k.state.Map("keys").Put(bpf.StateKeyPageKey{Pod: k.pod}, &page))
	state := bpf.StatePodState{KeysAdded: uint64(len(keys))}
	testnet.Must(t, k.state.Map("pod_states").Put(k.pod, &state))
}

// offerCopy stands in for the program on the pod's cgroup, which sees these bytes before they are sent.
func (k *kernel) offerCopy(t testing.TB, f flow, seq uint32, data []byte) {
	connection, copied := k.connection(t, f), bpf.PatchSegmentCopy{Seq: seq, Length: uint32(len(data))}
	copy(copied.Bytes[:], data)
	key := bpf.PatchPageKey{Pod: k.pod, Connection: connection.Id, Number: uint64(connection.CopiesEnd)}
	testnet.Must(t, k.state.Map("segment_copies").Put(key, &copied))
	connection.CopiesEnd++
	connection.Stream.CopiesAll = 1
	testnet.Must(t, k.state.Map("connections").Put(connection.Key, &connection))
}

func (k *kernel) podState(t testing.TB) (state bpf.StatePodState) {
	testnet.Must(t, k.state.Map("pod_states").Lookup(k.pod, &state))
	return state
}

func (k *kernel) counts(t testing.TB) map[string]uint64 {
	counts := map[string]uint64{}
	for reason, count := range k.podState(t).Counts {
		if count > 0 {
			counts[maps.Reason(reason).String()] = count
		}
	}
	return counts
}

const (
	verdictNext     = 0xffffffff
	verdictDrop     = 2
	verdictRedirect = 7
)

func run(t testing.TB, program *ebpf.Program, packet []byte) (verdict uint32, out []byte) {
	options := ebpf.RunOptions{Data: packet, DataOut: make([]byte, len(packet)+segmentMax)}
	verdict, err := program.Run(&options)
	testnet.Must(t, err)
	return verdict, options.DataOut
}

type flow struct {
	client, server         netip.Addr
	clientPort, serverPort uint16
}

func (f flow) key(pod uint64) (key bpf.PatchConnectionKey) {
	key.Pod, key.LocalPort, key.RemotePort = pod, f.clientPort, f.serverPort
	key.Local.Bytes, key.Remote.Bytes = f.client.As16(), f.server.As16()
	return key
}

func (f flow) reversed() flow { return flow{f.server, f.client, f.serverPort, f.clientPort} }

const (
	flagFIN = 0x01
	flagSYN = 0x02
	flagRST = 0x04
	flagACK = 0x10

	tcpHeaderSize = 20
)

func (f flow) tcpOffset() int {
	if f.client.Is4() {
		return 14 + 20
	}
	return 14 + 40
}

// packet builds a frame from the flow's client to its server.
func (f flow) packet(seq, ack uint32, flags byte, payload []byte) []byte {
	be := binary.BigEndian
	frame := make([]byte, 12, f.tcpOffset()+tcpHeaderSize+len(payload))
	length := uint16(tcpHeaderSize + len(payload))
	if f.client.Is4() {
		frame = append(be.AppendUint16(append(frame, 0x08, 0x00, 0x45, 0), 20+length), 0, 0, 0x40, 0, 64, 6, 0, 0)
	} else {
		frame = append(be.AppendUint16(append(frame, 0x86, 0xdd, 0x60, 0, 0, 0), length), 6, 64)
	}
	frame = append(append(frame, f.client.AsSlice()...), f.server.AsSlice()...)
	frame = be.AppendUint16(be.AppendUint16(frame, f.clientPort), f.serverPort)
	frame = append(be.AppendUint32(be.AppendUint32(frame, seq), ack), 5<<4, flags, 0xff, 0xff, 0, 0, 0, 0)
	frame = append(frame, payload...)
	be.PutUint16(frame[f.tcpOffset()+16:], ^f.sum(frame))
	return frame
}

// sum is 0xffff for a frame whose TCP checksum is right.
func (f flow) sum(frame []byte) uint16 {
	sum := 6 + uint64(len(frame)-f.tcpOffset())
	for i, b := range frame[f.tcpOffset()-f.client.BitLen()/4:] {
		sum += uint64(b) << (8 - 8*(i%2))
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	return uint16(sum)
}
