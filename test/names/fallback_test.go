package names

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"getkloak.io/kloak/test/testnet"
)

const (
	fallbackPort    = 8080
	fallbackWorkers = 8
)

// fallBackWithGo is testdata/fallback/client.c with Go's own dialer.
func fallBackWithGo(args []string) error {
	workers, workersErr := strconv.Atoi(args[2])
	rounds, roundsErr := strconv.Atoi(args[3])
	dialer := net.Dialer{Timeout: 8 * time.Second, Resolver: &net.Resolver{PreferGo: true}}
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for range rounds {
				if conn, err := dialer.Dial("tcp", net.JoinHostPort(args[0], args[1])); err == nil {
					fmt.Println("ok")
					_ = conn.Close()
				}
			}
		})
	}
	all.Wait()
	return errors.Join(workersErr, roundsErr)
}

type fallbackClient func(p *testnet.Pod, args ...string) *exec.Cmd

func newFallbackClients(t *testing.T) map[string]fallbackClient {
	dir := testnet.TempDir(t)
	must(t, os.CopyFS(dir, os.DirFS("testdata/fallback")))
	in := func(name string) string { return filepath.Join(dir, name) }
	testnet.Output(t, exec.Command("gcc", "-o", in("glibc"), in("client.c")))
	testnet.Output(t, exec.Command("musl-gcc", "-static", "-o", in("musl"), in("client.c")))
	testnet.Output(t, exec.Command("javac", in("Client.java")))
	command := func(name string, first ...string) fallbackClient {
		return func(p *testnet.Pod, args ...string) *exec.Cmd { return p.Command(name, slices.Concat(first, args)...) }
	}
	return map[string]fallbackClient{
		"glibc":  command(in("glibc")),
		"musl":   command(in("musl")),
		"Go":     func(p *testnet.Pod, args ...string) *exec.Cmd { return p.Program("fall-back", args...) },
		"Node":   command("node", in("client.js")),
		"Python": command("python3", in("client.py")),
		"curl":   command("sh", in("curl.sh")),
		"Java":   command("java", "-Xint", "-XX:-UsePerfData", "-cp", dir, "Client"),
	}
}

func liveAddress(t testing.TB, family testnet.Family) netip.Addr {
	addr := testnet.NewAddress(t, family)
	listener := testnet.Servers.Listen(t, netip.AddrPortFrom(addr, fallbackPort).String())
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "close")
			_, _ = fmt.Fprintln(w, "ok")
		}))
	}()
	return addr
}

func silentAddress(t testing.TB, family testnet.Family) netip.Addr {
	addr, protocol := testnet.NewAddress(t, family), "ip"
	if addr.Is6() {
		protocol = "ip6"
	}
	must(t, testnet.Servers.Nft("table inet silence { chain input { type filter hook input priority 0; %s daddr %s drop; }; }", protocol, addr))
	return addr
}

// rotate moves a name's records on by one with each answer, in each family by itself.
func rotate(t testing.TB, name string) {
	var mu sync.Mutex
	answers := map[uint16]int{}
	testnet.DNS.Handle(t, name, func(w dns.ResponseWriter, query *dns.Msg) {
		mu.Lock()
		defer mu.Unlock()
		reply, kind := testnet.DNS.Answer(query), query.Question[0].Qtype
		first := answers[kind] % max(len(reply.Answer), 1)
		answers[kind]++
		reply.Answer = slices.Concat(reply.Answer[first:], reply.Answer[:first])
		_ = w.WriteMsg(reply)
	})
}

func TestAClientFallsBackBetweenAddressesAsItDoesDirectly(t *testing.T) {
	const v4, v6 = testnet.IPv4, testnet.IPv6
	clients, refusing := newFallbackClients(t), testnet.NewAddress
	bound := newNode(t).newPod(rules).attach()
	pods := map[string]*testnet.Pod{"directly": testnet.NewPod(t), "through Kloak": bound.Pod}

	for i, story := range []struct {
		about   string
		addrs   []netip.Addr
		rotates bool
		rounds  int
	}{
		{"the first refuses", []netip.Addr{refusing(t, v4), liveAddress(t, v4)}, false, 10},
		{"two of three refuse, in rotating order", []netip.Addr{refusing(t, v4), liveAddress(t, v4), refusing(t, v4)}, true, 5},
		{"one is silent, in rotating order", []netip.Addr{silentAddress(t, v4), liveAddress(t, v4)}, true, 2},
		{"only one of IPv6 is live", []netip.Addr{refusing(t, v4), refusing(t, v4), refusing(t, v6), liveAddress(t, v6)}, true, 5},
		{"only one of IPv4 is live", []netip.Addr{refusing(t, v4), liveAddress(t, v4), silentAddress(t, v6), refusing(t, v6)}, true, 2},
	} {
		t.Run(story.about, func(t *testing.T) {
			// Most of the time goes to waiting, so all run at once, each with a host of its own.
			var all sync.WaitGroup
			for name, client := range clients {
				host := testnet.Host{Addrs: story.addrs}.Alias(t, fmt.Sprint(strings.ToLower(name), i, ".wild.test"))
				if story.rotates {
					rotate(t, host.Name)
				}
				all.Go(func() {
					for way, pod := range pods {
						t.Run(name+" "+way, func(t *testing.T) {
							out := testnet.Output(t, client(pod, host.Name, fmt.Sprint(fallbackPort), fmt.Sprint(fallbackWorkers), fmt.Sprint(story.rounds)))
							expectEqual(t, "connections", strings.Count(out, "ok"), fallbackWorkers*story.rounds)
						})
					}
				})
			}
			before := bound.count(reasonVirtualIPConnected)
			all.Wait()
			expectEqual(t, "virtual IPs were used", bound.count(reasonVirtualIPConnected) > before, true)
		})
	}
}
