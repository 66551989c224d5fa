package model

import (
	"bytes"
	"crypto/tls"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"getkloak.io/kloak/test/testnet"
)

var against = flag.String("against", "", "another build's patch_bpfel.o, which BenchmarkShortcuts then compares with this one")

var apiKey = &secret{"key", "0123456789abcdefghil0123456789abcdefghil", "KLOQKjkqvwxyzBCDEFGHKLOQKjkqvwxyzBCDEFGH", host, "", []string{"auth"}}

// sdkRequest varies as an SDK's requests do: in path, trace and idempotency headers, and JSON body.
func (d dice) sdkRequest() (path string, fields [][2]string, body string) {
	const hex = "0123456789abcdef"
	body = fmt.Sprintf(`{"model":"small","input":%q}`, d.text("etaoin shrdlu", 40+d.IntN(800)))
	return pick(d, "/v1/messages", "/v1/files/"+d.text(hex, 24), "/v1/search?q="+d.text(hex, 1+d.IntN(30))), [][2]string{
		{"user-agent", "example-sdk/4.2.1 (linux; x86_64) python/3.12"},
		{"accept", "application/json"},
		{"accept-encoding", "gzip, deflate"},
		{"authorization", "Bearer " + apiKey.placeholder},
		{"content-type", "application/json"},
		{"content-length", fmt.Sprint(len(body))},
		{"traceparent", "00-" + d.text(hex, 32) + "-" + d.text(hex, 16) + "-01"},
		{"idempotency-key", d.text(hex, 32)},
		{"x-sdk-lang", "python"},
		{"x-sdk-retry-count", "0"},
	}, body
}

// A work gives the content of its next record, and the number of swaps in that.
type work func() (content []byte, swaps int)

func http1Work(d dice) work {
	return func() ([]byte, int) {
		path, fields, body := d.sdkRequest()
		text := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\n", path, host)
		for _, field := range fields {
			text = fmt.Appendf(text, "%s: %s\r\n", field[0], field[1])
		}
		return fmt.Appendf(text, "\r\n%s", body), 1
	}
}

func http2Work(t testing.TB, d dice, indexesKey bool) work {
	var block bytes.Buffer
	out, encoder, stream := bytes.NewBufferString(http2.ClientPreface), hpack.NewEncoder(&block), uint32(1)
	framer := http2.NewFramer(out, nil)
	return func() ([]byte, int) {
		path, fields, body := d.sdkRequest()
		block.Reset()
		for _, f := range append([][2]string{{":authority", host}, {":method", "POST"}, {":path", path}, {":scheme", "https"}}, fields...) {
			testnet.Must(t, encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1], Sensitive: f[0] == "authorization" && !indexesKey}))
		}
		testnet.Must(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true}))
		testnet.Must(t, framer.WriteData(stream, true, []byte(body)))
		stream += 2
		return out.Next(out.Len()), 1
	}
}

// Unless it is searched, what a record of an upload costs does not depend on its size.
func uploadWork(d dice) work {
	const base64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	started := false
	return func() ([]byte, int) {
		if started {
			return []byte(d.text(base64, largeRecord-1) + "\n"), 0
		}
		started = true
		return []byte(requestHead(apiKey.placeholder, 1<<40)), 1
	}
}

type contender struct {
	name string
	*kernel
}

// race gives each contender the same records in turn, and reports the median time that the kernel
// took for one.
func race(b *testing.B, contenders []contender, next work) {
	d, s := newDice(1), newSession(b, sessionOptions{serverName: host, suite: tls.TLS_AES_128_GCM_SHA256})
	content, swaps := next()
	s.write(typeData, content, 0)
	links, times := make([]*link, len(contenders)), make([][]time.Duration, len(contenders))
	for i, c := range contenders {
		links[i] = c.dial(b, newDice(1), host, uint16(1000+i))
		links[i].shakeHands(s)
		links[i].send(s.records, false)
	}
	for b.Loop() {
		content, more := next()
		swaps, s.records = swaps+more, nil
		s.write(typeData, content, 0)
		for _, i := range d.Perm(len(links)) {
			l := links[i]
			l.reply(nil)
			verdict, took, err := l.kernel.patch.Benchmark(l.flow.packet(l.first+uint32(l.acked), serverFirst, flagACK, s.records), 1, nil)
			if err != nil || verdict != verdictNext {
				b.Fatalf("%s: verdict %d, %v; %s", contenders[i].name, verdict, err, l)
			}
			l.acked += len(s.records)
			times[i] = append(times[i], took)
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, l := range links {
		if c := l.kernel.connection(b, l.flow); int(c.Swaps) != swaps || c.Reason != 0 {
			b.Fatalf("%s: %d of %d swaps; %s", contenders[i].name, c.Swaps, swaps, l)
		}
		slices.Sort(times[i])
		b.ReportMetric(float64(times[i][len(times[i])/2]), "ns/"+contenders[i].name)
	}
}

func BenchmarkShortcuts(b *testing.B) {
	k := newKernel(b)
	k.bind(b, []*secret{apiKey})
	contenders := []contender{{"all", k.without(b, 0)}, {"none", k.without(b, everyShortcut)}}
	for _, s := range shortcuts(b) {
		contenders = append(contenders, contender{strings.ToLower(strings.Replace(s.Name, "SHORTCUT", "without", 1)), k.without(b, uint32(s.Value))})
	}
	if *against != "" {
		spec, err := ebpf.LoadCollectionSpec(*against)
		testnet.Must(b, err)
		contenders = []contender{contenders[0], {"against", k.running(b, spec)}}
	}
	b.Run("http1", func(b *testing.B) { race(b, contenders, http1Work(newDice(1))) })
	b.Run("http2", func(b *testing.B) { race(b, contenders, http2Work(b, newDice(1), false)) })
	b.Run("http2_indexed", func(b *testing.B) { race(b, contenders, http2Work(b, newDice(1), true)) })
	b.Run("upload", func(b *testing.B) { race(b, contenders, uploadWork(newDice(1))) })

	searched := *apiKey
	searched.in = []string{"auth", "body"}
	k.bind(b, []*secret{&searched})
	b.Run("in_body", func(b *testing.B) { race(b, contenders, uploadWork(newDice(1))) })
}
