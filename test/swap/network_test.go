package swap_test

import (
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

var lossyRequests = flag.Int("lossy-requests", 900, "how many requests TestLossyNetwork sends")

// exchangeLongRequests moves the placeholder through packets of every size up to 64 KiB.
func (s story) exchangeLongRequests(t *testing.T, conn *testnet.Conn) {
	t.Helper()
	sent := 0
	for size := 1; size < 70_000; size += 1 + size/2 {
		body := strings.Repeat("x", size)
		testnet.Must(t, conn.Send(s.post(fmt.Sprint("Content-Length: ", size))+body+s.request()))
		testnet.Must(t, errors.Join(conn.Receive(), conn.Receive()))
		want(t, "the body", s.server.Requests()[sent].Body, body)
		sent += 2
	}
	s.wantSwapped(t, sent)
}

// The path has the server verify each checksum.
func TestOffloadsAndMTUs(t *testing.T) {
	for _, family := range families {
		for _, mtu := range []int{1280, 1500, 9000} {
			for _, off := range []string{"", "tso", "tx", "sg"} {
				parallel(t, fmt.Sprint(family, "/", mtu, "/off=", off), func(t *testing.T) {
					s := bind(t, testnet.StartGo(t, testnet.NewHost(t, family), testnet.ServerOptions{}), dataplane.Spec{})
					testnet.Must(t, s.pod.SetMTU(mtu))
					if off != "" {
						testnet.Must(t, s.pod.DisableOffloads(off))
					}
					s.pod.SetPath(t, testnet.Path{})
					s.exchangeLongRequests(t, s.pod.DialTLS(t, s.server))
				})
			}
		}
	}
}

func TestPathMTUDiscovery(t *testing.T) {
	for _, family := range families {
		parallel(t, family.String(), func(t *testing.T) {
			s := bind(t, testnet.StartNginx(t, testnet.NewHost(t, family), testnet.ServerOptions{}), dataplane.Spec{})
			s.pod.SetPath(t, testnet.Path{MTU: 1280})
			s.exchangeLongRequests(t, s.pod.DialTLS(t, s.server))
		})
	}
}

// dialWith connects from the pod after prepare has set options on the socket.
func (s story) dialWith(t *testing.T, prepare func(fd int) error) *testnet.Conn {
	t.Helper()
	dialer := s.pod.Dialer()
	enterPod := dialer.Control
	dialer.Timeout = testnet.Patience
	dialer.Control = func(network, address string, raw syscall.RawConn) (err error) {
		enterErr := enterPod(network, address, raw)
		controlErr := raw.Control(func(fd uintptr) { err = prepare(int(fd)) })
		return errors.Join(enterErr, controlErr, err)
	}
	conn, err := dialer.Dial("tcp4", s.server.Address())
	testnet.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testnet.Must(t, conn.SetDeadline(time.Now().Add(testnet.Patience)))
	return s.pod.StartTLS(t, &testnet.Wire{TCPConn: conn.(*net.TCPConn)}, s.server.ClientConfig())
}

func TestSequenceNumbersWrap(t *testing.T) {
	for _, bytesLeft := range []int{100, 1700, 100_000} {
		parallel(t, fmt.Sprint(bytesLeft), func(t *testing.T) {
			s := bind(t, goServer(t), dataplane.Spec{})
			s.pod.SetPath(t, testnet.Path{Loss: 0.01})
			s.exchangeLongRequests(t, s.dialWith(t, func(fd int) error {
				const sendQueue = 2
				set := func(option, value int) error { return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, option, value) }
				return errors.Join(set(unix.TCP_REPAIR, 1), set(unix.TCP_REPAIR_QUEUE, sendQueue),
					set(unix.TCP_QUEUE_SEQ, -bytesLeft), set(unix.TCP_REPAIR, 0))
			}))
		})
	}
}

func TestAPortIsReusedAtOnce(t *testing.T) {
	t.Parallel()
	const count = 20
	s := bind(t, goServer(t), dataplane.Spec{})
	// Another test's child would keep the socket open between its fork and its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for range count {
		conn := s.dialWith(t, func(fd int) error {
			return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, &unix.SockaddrInet4{Port: 4000}))
		})
		testnet.Must(t, errors.Join(conn.Exchange(s.request()), conn.Wire.SetLinger(0), conn.Wire.Close()))
	}
	want(t, "the number of ports", connections(s.wantSwapped(t, count)), 1)
}

// Loss is on both sides of the patch program, so it meets gaps as well as retransmissions.
func TestLossyNetwork(t *testing.T) {
	const connections = 25
	rounds := (*lossyRequests + len(clients.All)*connections - 1) / (len(clients.All) * connections)
	for i, client := range clients.All {
		parallel(t, client.Name, func(t *testing.T) {
			options := testnet.ServerOptions{Cipher: ciphers[i%len(ciphers)], TLS: []uint16{tls.VersionTLS13, tls.VersionTLS12}[i/len(ciphers)%2]}
			s := bind(t, testnet.StartNginx(t, testnet.NewHost(t, families[i%2]), options), dataplane.Spec{})
			testnet.Must(t, s.pod.SetMTU(1280))
			stats := s.pod.SetPath(t, testnet.Path{Loss: 0.05, Reorder: 0.05, Duplicate: 0.01, MTU: 1280})
			s.pod.LoseOnVeth(t, 0.01)
			// That loses queries too, and a resolver's usual two tries would both be lost now and then.
			testnet.Must(t, s.pod.SetResolvConf(testnet.DefaultResolvConf+"options timeout:2 attempts:5\n"))
			// In batches, so that each is bounded by the usual patience.
			for left := rounds; left > 0; left -= 20 {
				s.run(t, client, connections, min(left, 20))
			}
			t.Logf("%d requests; of %d packets %d were lost and %d reordered",
				connections*rounds, stats.Packets.Load(), stats.Lost.Load(), stats.Reordered.Load())
		})
	}
}

func TestACNIThatRoutesInBPF(t *testing.T) {
	for _, family := range families {
		parallel(t, family.String(), func(t *testing.T) {
			s := bind(t, testnet.StartGo(t, testnet.NewHost(t, family), testnet.ServerOptions{}), dataplane.Spec{})
			s.pod.SkipRouting(t)
			s.exchangeLongRequests(t, s.pod.DialTLS(t, s.server))
		})
	}
}

// TCP learns of a loss from the segments after it, so those must get through.
func TestSegmentsAfterAGapAreNotDropped(t *testing.T) {
	for _, version := range curlVersions {
		for _, in := range []string{"auth", "auth,body"} {
			parallel(t, version+"/"+in, func(t *testing.T) {
				s := bind(t, goServer(t), dataplane.Spec{In: in})
				s.pod.SetPath(t, testnet.Path{Delay: time.Millisecond, MTU: 1500})
				testnet.Must(t, errors.Join(s.pod.SetMTU(1500), s.pod.DisableOffloads("tso", "gso")))
				s.pod.ImpairVeth(t, testnet.VethFaults{Loss: 0.03, Reorder: 0.03, Lateness: time.Millisecond, Seed: 1})
				body := strings.Repeat(strings.Repeat("x", 5000)+" "+s.Placeholder+" ", 100)
				file := filepath.Join(testnet.TempDir(t), "body")
				testnet.Must(t, os.WriteFile(file, []byte(body), 0o644))

				s.curl(t, version, "-H", s.bearer(), "--data-binary", "@"+file, s.server.URL("/"), s.server.URL("/"))
				if in != "auth" {
					body = strings.ReplaceAll(body, s.Placeholder, s.Value)
				}
				for _, request := range s.wantSwapped(t, 2) {
					want(t, "the body", request.Body, body)
				}
				want(t, "the number of segments dropped after a gap", s.pod.Count(t, "segment_early"), 0)
				testnet.Eventually(t, "the copies to be freed", func() bool {
					var state bpf.StatePodState
					testnet.Must(t, dataplane.Loader.State().Map("pod_states").Lookup(uint64(s.pod.Network.ID), &state))
					return state.Copies == 0
				})
			})
		}
	}
}

// TCP would take a segment that was held back for lost, and slow down.
func TestHeldBytesLeaveWithTheSegmentThatDecidesThem(t *testing.T) {
	for _, off := range []string{"", "tx"} {
		// The held segment is the shorter, or several times the longer.
		for _, before := range []int{0, 1000} {
			parallel(t, fmt.Sprint("off=", off, "/", before), func(t *testing.T) {
				s := bind(t, goServer(t), dataplane.Spec{})
				if off != "" {
					testnet.Must(t, s.pod.DisableOffloads(off))
				}
				// TCP's timers go by the round trip, which is longer than a busy machine's pauses.
				s.pod.SetPath(t, testnet.Path{Delay: 400 * time.Millisecond})
				conn := s.pod.DialTLS(t, s.server)
				resent := func() (count uint32) {
					raw, err := conn.Wire.SyscallConn()
					testnet.Must(t, err)
					testnet.Must(t, raw.Control(func(fd uintptr) {
						info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
						testnet.Must(t, err)
						count = info.Total_retrans
					}))
					return count
				}
				inHandshake := resent()
				request := s.server.Get("X-Before: "+strings.Repeat("x", before), s.bearer(), "X-After: "+strings.Repeat("x", 200))
				const recordHeader, lettersInFirst = 5, 3
				conn.Wire.Cut = testnet.At(recordHeader + strings.Index(request, s.Placeholder) + lettersInFirst)
				testnet.Must(t, conn.Exchange(request))
				s.wantSwapped(t, 1)
				s.pod.WantCounted(t, "segment_held")
				want(t, "the number of segments that the pod sent again", resent()-inHandshake, 0)
			})
		}
	}
}
