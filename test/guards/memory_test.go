package guards_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
)

func TestAClientsMemoryHoldsOnlyThePlaceholder(t *testing.T) {
	for _, client := range clients.All {
		t.Run(client.Name, func(t *testing.T) {
			t.Parallel()
			// The client is held in its second request, after it has been answered once.
			var server *testnet.Server
			hold := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if len(server.Requests()) > 1 {
					<-t.Context().Done()
				}
			})
			server = testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{Handler: hold})
			s := bind(t, server)
			cmd := client.Command(s.pod.Pod, clients.Job{URL: server.URL("/"), Authorization: "Bearer " + s.Placeholder, Connections: 1, Rounds: 2})
			s.pod.Start(t, cmd)
			testnet.Eventually(t, "two requests", func() bool { return len(server.Requests()) == 2 })
			if got := server.Requests()[1].Header.Get("Authorization"); got != "Bearer "+s.Value {
				t.Fatalf("the server received %q, want the value", got)
			}

			found := searchMemory(t, cmd.Process.Pid, s.Placeholder, s.Value)
			if !found[s.Placeholder] || found[s.Value] {
				t.Errorf("found the placeholder: %t; found the value: %t", found[s.Placeholder], found[s.Value])
			}
		})
	}
}

// searchMemory looks through all that a process can write, which includes its environment.
func searchMemory(t *testing.T, pid int, texts ...string) map[string]bool {
	t.Helper()
	layout, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	testnet.Must(t, err)
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	testnet.Must(t, err)
	defer func() { _ = memory.Close() }()

	found := map[string]bool{}
	for line := range strings.Lines(string(layout)) {
		var start, end int64
		var permissions string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &permissions); err != nil || permissions[1] != 'w' {
			continue
		}
		const step, overlap = 1 << 20, 256
		for chunk := make([]byte, step+overlap); start < end; start += step {
			// A mapping that has gone since is read as empty.
			length, _ := memory.ReadAt(chunk[:min(int64(len(chunk)), end-start)], start)
			for _, text := range texts {
				found[text] = found[text] || bytes.Contains(chunk[:length], []byte(text))
			}
		}
	}
	return found
}

// The packet that is patched shares its pages with the pod's send queue.
func TestRetransmissionsShowThePodNoPatchedByte(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	wire := watchPath(t, s.pod.Pod, testnet.Path{Loss: 0.2})
	conn := s.dial(t)
	everyProtocol := int(binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL}))
	captured := listen(t, s.pod.Pod, unix.AF_PACKET, unix.SOCK_RAW, everyProtocol)
	for range 15 {
		s.wantServed(t, conn)
		wantOnTheWire(t, wire, s.patched(conn, s.request()))
		wantNoneHolds(t, "captured packet", captured(), s.patched(conn, s.request()))
	}
}

// spliced is a connection that writes each time to a file, and sends the file's own pages.
type spliced struct {
	*testnet.Wire
	file *os.File
	sent []byte
}

func (s *spliced) Write(data []byte) (int, error) {
	if _, err := s.file.WriteAt(data, int64(len(s.sent))); err != nil {
		return 0, err
	}
	s.sent = append(s.sent, data...)
	sent, err := s.ReadFrom(s.file)
	return int(sent), err
}

func TestSplicedPagesAreNotPatchedInPlace(t *testing.T) {
	t.Parallel()
	s := newStory(t)
	file, err := os.Create(testnet.TempDir(t) + "/pages")
	testnet.Must(t, err)
	defer func() { _ = file.Close() }()
	wire := &spliced{Wire: s.pod.DialWire(t, s.server.Address()), file: file}
	conn, err := s.pod.Handshake(wire, s.server.ClientConfig())
	testnet.Must(t, err)
	_, err = conn.Write([]byte(s.request()))
	testnet.Must(t, err)
	_, err = bufio.NewReader(conn).ReadString('\n')
	testnet.Must(t, err)
	s.wantValue(t)

	pages, err := os.ReadFile(file.Name())
	testnet.Must(t, err)
	if !bytes.Equal(pages, wire.sent) {
		t.Error("the pod's file was changed")
	}
}
