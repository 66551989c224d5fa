package model

import (
	"crypto/tls"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var ciphers = []uint16{
	tls.TLS_AES_128_GCM_SHA256, tls.TLS_CHACHA20_POLY1305_SHA256,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
}

// eachCipher runs a case in which the server writes these records in answer to one request.
func eachCipher(t *testing.T, records []string, run func(t *testing.T, l *downlink, s *session, sealed [][]byte)) {
	k := newKernel(t)
	k.bind(t, []*secret{fuzzed})
	for _, suite := range ciphers {
		t.Run(tls.CipherSuiteName(suite), func(t *testing.T) {
			var sealed [][]byte
			s := newSession(t, sessionOptions{serverName: host, suite: suite})
			l, _ := k.answered(t, newDice(1), s, []*answer{{}}, false, func(server *session) {
				for _, content := range records {
					server.write(typeData, []byte(content), 0)
					sealed = append(sealed, server.take())
				}
			})
			run(t, l, s, sealed)
		})
	}
}

// once sends bytes in segments of that size, and gives how many the pod has after each.
func (l *downlink) once(data []byte, size int) (progress []int) {
	start := len(l.stream)
	l.queue(data)
	for at := start; at < len(l.stream) && !l.wasReset; at += size {
		l.segment(at, min(at+size, len(l.stream)), flagACK)
		progress = append(progress, l.inOrder-start)
	}
	return progress
}

func chunk(text string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(text), text) }

const (
	errorHead  = "HTTP/1.1 401 No\r\nTransfer-Encoding: chunked\r\n\r\n"
	streamHead = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)

func TestANearMissIsTreatedLikeAnyOtherText(t *testing.T) {
	type observed struct {
		progress []int
		counts   map[string]uint64
	}
	for _, head := range []string{errorHead, streamHead} {
		first := map[string]observed{}
		for right := range len(fuzzed.value) {
			guess := fuzzed.value[:right] + strings.Repeat("~", len(fuzzed.value)-right)
			records := []string{head + chunk("no key "+guess[:7]), chunk(guess[7:] + " here"), chunk("") + "\r\n"}
			eachCipher(t, records, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
				var got observed
				for _, record := range sealed {
					got.progress = append(got.progress, l.once(record, 5)...)
				}
				got.counts = l.kernel.counts(t)
				name := tls.CipherSuiteName(s.suite)
				if right == 0 {
					first[name] = got
				}
				if !reflect.DeepEqual(got, first[name]) || string(l.read(s)) != strings.Join(records, "") {
					t.Errorf("with %d letters right the pod saw %v, and with none %v", right, got, first[name])
				}
			})
		}
	}
}

func TestEachEventOfAStreamComesAtOnce(t *testing.T) {
	records := []string{streamHead, chunk("data: a\n\n"), chunk("data: " + fuzzed.value + "\n\n"), chunk("data: " + fuzzed.value[:12])}
	eachCipher(t, records, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
		for i, record := range sealed {
			l.once(record, segmentMax)
			if got, want := string(l.read(s)), maskedUpTo(strings.Join(records[:i+1], ""), fuzzedEchoes, 4096); got != want {
				t.Fatalf("the client has %q, want %q", got, want)
			}
		}
	})
}

func TestAValueThatAStreamPausesInIsNeverCompleted(t *testing.T) {
	records := []string{streamHead + chunk("data: "+fuzzed.value[:5]), chunk(fuzzed.value[5:12]), chunk(fuzzed.value[12:] + "\n\n")}
	eachCipher(t, records, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
		for _, record := range sealed {
			l.once(record, segmentMax)
		}
		if got := string(l.read(s)); got != records[0]+records[1] || !l.wasReset || l.kernel.counts(t)["unmaskable_echo"] != 1 {
			t.Errorf("the client has %q; %s", got, l)
		}
	})
}

func TestUnfinishedJSONIsWaitedFor(t *testing.T) {
	head := strings.Replace(streamHead, "text/event-stream", "application/json", 1)
	records := []string{head + chunk(`{"key":"`+fuzzed.value[:5]), chunk(fuzzed.value[5:] + `"}`)}
	eachCipher(t, records, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
		for _, record := range sealed {
			l.once(record, segmentMax)
		}
		want := head + chunk(`{"key":"`+fuzzed.placeholder[:5]) + chunk(fuzzed.placeholder[5:]+`"}`)
		if got := string(l.read(s)); got != want {
			t.Errorf("the client has %q, want %q; %s", got, want, l)
		}
	})
}

// Masking must not mend a record that someone on the way has changed.
func TestAForgedRecordIsNotSignedAnew(t *testing.T) {
	records := []string{errorHead, chunk("pay 1 to " + fuzzed.value + ", and much more than that")}
	eachCipher(t, records, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
		sealed[1][20] ^= 8
		l.once(slices.Concat(sealed...), 40)
		if read, err := s.clientRead(l.pod[len(slices.Concat(s.serverFlights...)):l.inOrder]); err == nil && !l.wasReset || len(read) > len(errorHead) {
			t.Errorf("the client read %q, and then %v; %s", read, err, l)
		}
	})
}

// The content of a record in the midst of the download is noise, which no key would decrypt.
func TestTheRestOfADownloadIsNotDecrypted(t *testing.T) {
	full := strings.Repeat("a", 16384)
	head := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", 3*len(full))
	records := []string{head, full, full, full, "HTTP/1.1 401 No\r\nX-Note: " + fuzzed.value + "\r\n\r\n"}
	eachCipher(t, records, func(t *testing.T, l *downlink, _ *session, sealed [][]byte) {
		copy(sealed[2][5:], l.text(letters, len(full)))
		l.once(slices.Concat(sealed[:4]...), 1448)
		if !slices.Equal(l.pod, l.stream) {
			t.Errorf("the download has changed; %s", l)
		}
		if l.once(sealed[4], 1448); l.kernel.counts(t)["masked"] != 1 {
			t.Errorf("the next answer was not masked; %s", l)
		}
	})
}

// The padded record is as long as a full one, and is the first with padding.
func TestAnEchoIsMaskedAfterADownloadWithPadding(t *testing.T) {
	const full, padding = 16384, 3000
	body := func(size int) []byte { return []byte(strings.Repeat("a", size)) }
	head := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", 3*full-padding)
	refusal := errorHead + chunk(fuzzed.value+string(body(9000))+fuzzed.value) + chunk("") + "\r\n"
	k := newKernel(t)
	k.bind(t, []*secret{fuzzed})
	for name, c := range map[string]struct{ lastPacket, unread int }{
		"the padding comes in one packet": {padding + 100, 0},
		"a packet ends amid the padding":  {padding - 100, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var download, rest []byte
			s := newSession(t, sessionOptions{serverName: host, suite: tls.TLS_AES_128_GCM_SHA256})
			l, _ := k.answered(t, newDice(1), s, []*answer{{}, {}}, false, func(server *session) {
				server.write(typeData, []byte(head), 0)
				server.write(typeData, body(full), 0)
				server.write(typeData, body(full-padding), padding)
				download = server.take()
				server.write(typeData, body(full), 0)
				server.write(typeData, []byte(refusal), 0)
				rest = server.take()
			})
			cut := len(download) - c.lastPacket
			l.once(download[:cut], 1448)
			l.once(download[cut:], c.lastPacket)
			l.once(rest, 1448)
			want := head + string(body(3*full-padding)) + strings.ReplaceAll(refusal, fuzzed.value, fuzzed.placeholder)
			if got := string(l.read(s)); got != want || int(k.counts(t)["response_unread"]) != c.unread {
				t.Errorf("the client has %d bytes of %d, with the value: %v; %s", len(got), len(want), strings.Contains(got, fuzzed.value), l)
			}
		})
	}
}

func TestWhatCannotBeSearchedPassesAndIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		text      string
		losesKeys bool
	}{
		"the server's key is not captured": {errorHead + chunk("no"), true},
		"an error is compressed unasked":   {"HTTP/1.1 401 No\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\nno", false},
		"the framing is broken":            {errorHead + "no\r\n", false},
	} {
		t.Run(name, func(t *testing.T) {
			eachCipher(t, []string{c.text}, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
				if c.losesKeys {
					l.kernel.offerKeys(t, nil)
				}
				l.once(sealed[0], 20)
				if got := string(l.read(s)); got != c.text || l.kernel.counts(t)["response_unread"] != 1 {
					t.Errorf("the client has %q; %s", got, l)
				}
			})
		})
	}
}

// A server sends these when its Content-Length is too small, or with a status that has no body.
func TestStrayBytesAfterAResponseDoNotHoldItBack(t *testing.T) {
	for _, stray := range []string{"{}", "\r", "\r\n", "Hi"} {
		first, next := "HTTP/1.1 204 No Content\r\n\r\n"+stray, errorHead+chunk(fuzzed.value)+chunk("")+"\r\n"
		eachCipher(t, []string{first, next}, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
			l.once(sealed[0], segmentMax)
			if got := string(l.read(s)); got != first {
				t.Errorf("the client has %q, want %q", got, first)
			}
			l.once(sealed[1], segmentMax)
			if got, want := string(l.read(s)), first+strings.Replace(next, fuzzed.value, fuzzed.placeholder, 1); got != want {
				t.Errorf("the client has %q, want %q; %s", got, want, l)
			}
		})
	}
}

// Java sends a ticket whenever the session changes, and pads its alerts.
func TestARecordThatIsNotDataMayBeCutAnywhere(t *testing.T) {
	const size = 6000
	start := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", 2*size, strings.Repeat("a", size))
	rest := strings.Repeat("b", size) + errorHead + chunk(fuzzed.value) + chunk("") + "\r\n"
	k := newKernel(t)
	k.bind(t, []*secret{fuzzed})
	for _, padding := range []int{0, 16} {
		for cut := 1; cut < 24; cut++ {
			var records [4][]byte
			s := newSession(t, sessionOptions{serverName: host, suite: tls.TLS_AES_128_GCM_SHA256})
			l, _ := k.answered(t, newDice(1), s, []*answer{{}, {}}, false, func(server *session) {
				for i, content := range [][]byte{[]byte(start), ticket, []byte(rest), {1, 0}} {
					server.write([]byte{typeData, typeHandshake, typeData, typeAlert}[i], content, padding)
					records[i] = server.take()
				}
			})
			for _, record := range records {
				l.once(record[:cut], segmentMax)
				l.once(record[cut:], segmentMax)
			}
			want := start + strings.Replace(rest, fuzzed.value, fuzzed.placeholder, 1)
			if got := string(l.read(s)); got != want || k.counts(t)["response_unread"] > 0 {
				t.Errorf("with %d bytes of padding and a cut after %d, the client has the value: %v; %s", padding, cut, strings.Contains(got, fuzzed.value), l)
			}
		}
	}
}

func TestAFINThatIsSentAgainIsNoFault(t *testing.T) {
	eachCipher(t, []string{errorHead + chunk("no") + chunk("") + "\r\n"}, func(t *testing.T, l *downlink, _ *session, sealed [][]byte) {
		l.once(sealed[0], segmentMax)
		end := len(l.stream)
		for range 2 {
			l.segment(end, end, flagACK|flagFIN)
			if !l.hasFIN || l.kernel.counts(t)["response_unread"] > 0 {
				t.Errorf("the pod has the FIN: %v; %s", l.hasFIN, l)
			}
			l.hasFIN = false
			run(t, l.kernel.patch, l.flow.packet(l.first+uint32(len(l.sent)), serverFirst+uint32(end+1), flagACK, nil))
		}
	})
}

// The pod's TCP reports the gap at once, and the server does not send the FIN again.
func TestAFINAheadOfAGapComesInAndEndsTheHold(t *testing.T) {
	text := "HTTP/1.1 401 No\r\n\r\nno key " + fuzzed.value + ", nor any other"
	eachCipher(t, []string{text}, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
		start := len(l.stream)
		l.queue(sealed[0])
		if l.segment(len(l.stream), len(l.stream), flagACK|flagFIN); !l.hasFIN {
			t.Error("the pod did not get the FIN")
		}
		l.segment(start, len(l.stream), flagACK)
		if got, want := string(l.read(s)), strings.Replace(text, fuzzed.value, fuzzed.placeholder, 1); got != want {
			t.Errorf("the client has %q, want %q", got, want)
		}
	})
}

func TestAnErrorWithNothingCompressedIsNotReported(t *testing.T) {
	for _, rest := range []string{"gzip\r\nContent-Length: 0\r\n\r\n", "UTF-8\r\nContent-Length: 2\r\n\r\nno"} {
		text := "HTTP/1.1 401 No\r\nContent-Encoding: " + rest
		eachCipher(t, []string{text}, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
			l.once(sealed[0], 20)
			if got := string(l.read(s)); got != text || l.kernel.counts(t)["response_unread"] > 0 {
				t.Errorf("the client has %q; %s", got, l)
			}
		})
	}
}

func TestAValueIsMaskedAfterItsRotation(t *testing.T) {
	eachCipher(t, []string{errorHead + chunk(fuzzed.value) + chunk("")}, func(t *testing.T, l *downlink, s *session, sealed [][]byte) {
		rotated := *fuzzed
		rotated.value = strings.ToUpper(fuzzed.value)
		l.kernel.rebind(t, []*secret{&rotated})
		defer l.kernel.rebind(t, []*secret{fuzzed})
		l.once(sealed[0], segmentMax)
		if got := string(l.read(s)); got != errorHead+chunk(fuzzed.placeholder)+chunk("") {
			t.Errorf("the client has %q; %s", got, l)
		}
	})
}
