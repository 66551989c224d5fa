package model

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
)

// Under a false key, whether a server accepts a record tests a guess at the bytes of a value that
// the record depends on. These tests find those bytes by sending the same records with other values.

const (
	edge      = 32
	allSpent  = uint64(bpf.StateSecretLimitBLIND_CUTS_MAX)
	noneSpent = 0
)

var forms = map[string]func(token string) []byte{
	"bearer": func(token string) []byte { return headWith("Bearer " + token) },
	"basic": func(token string) []byte {
		return headWith("Basic " + base64.StdEncoding.EncodeToString([]byte("u:"+token)))
	},
	"raw HPACK":     func(token string) []byte { return blockWith(false, "Bearer "+token) },
	"Huffman HPACK": func(token string) []byte { return blockWith(true, "Bearer "+token) },
	"Huffman HPACK, amid other text": func(token string) []byte {
		return blockWith(true, strings.Repeat("~", 40)+token+strings.Repeat("~", 40))
	},
}

func headWith(authorization string) []byte {
	return fmt.Appendf(nil, "GET / HTTP/1.1\r\nHost: %s\r\nAuthorization: %s\r\n\r\n", host, authorization)
}

func blockWith(huffman bool, authorization string) []byte {
	const headers, endStreamAndHeaders = 1, 5
	block := slices.Concat(testnet.PseudoHeaders(host), testnet.Literal(testnet.NeverIndexed, huffman, "authorization", authorization))
	frame := []byte{0, byte(len(block) >> 8), byte(len(block)), headers, endStreamAndHeaders, 0, 0, 0, 1}
	return slices.Concat([]byte("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), frame, block)
}

// cutRequest is a text in two records, each in a segment of its own.
type cutRequest struct {
	text        []byte
	cut         int
	headerFirst bool // the first record's header goes ahead in a third
	spent       uint64
}

// send gives the first record as it left, what the server read, and the blind cuts that it took.
func (r cutRequest) send(t testing.TB, k *kernel) (first, read []byte, spent uint64) {
	s, l := newSession(t, sessionOptions{serverName: host}), k.dial(t, newDice(0), host, 443)
	l.greet(s, r.spent)
	l.send(s.handshake[len(l.sent):], false)

	s.write(typeData, r.text[:r.cut], 0)
	s.write(typeData, r.text[r.cut:], 0)
	start := len(l.sent)
	l.queue(s.records)
	ends := []int{start, start + firstRecordSize(s.records), len(l.sent)}
	if r.headerFirst {
		ends = slices.Insert(ends, 1, start+5)
	}
	for range 2 {
		for i := range ends[1:] {
			l.segment(ends[i], ends[i+1], flagACK)
		}
	}
	l.reply(make([]byte, 100)) // what hides a rejection
	read, err := s.serverRead(l.out[start:])
	if err != nil || l.reset || slices.Contains(l.left, false) {
		t.Fatalf("cut at %d, the server read %d bytes and %v; %s", r.cut, len(read), err, l)
	}
	return l.out[start:][:firstRecordSize(l.out[start:])], read, k.podState(t).BlindCuts - r.spent
}

// eachCut cuts a request at each offset. It tells whether the first record then ended in an edge of
// the value, whether the server read the value, and how many blind cuts that took.
func eachCut(t *testing.T, r cutRequest, form func(string) []byte, length int, check func(cut int, inEdge, swapped bool, spent uint64)) {
	k, d := newKernel(t), newDice(0)
	value, placeholder := strings.Repeat("a", length), d.text(bpf.PlaceholderLetters, length)
	r.text = form(placeholder)

	// The other letter's Huffman code is as long.
	firsts := map[int][][]byte{}
	for _, changed := range []int{0, edge - 1, length - edge, length - 1} {
		k.bind(t, []*secret{{"guessed", value[:changed] + "t" + value[changed+1:], placeholder, host, "", []string{"auth"}}})
		for r.cut = 1; r.cut < len(r.text); r.cut++ {
			first, _, _ := r.send(t, k)
			firsts[changed] = append(firsts[changed], first)
		}
	}
	k.bind(t, []*secret{{"guessed", value, placeholder, host, "", []string{"auth"}}})
	for r.cut = 1; r.cut < len(r.text); r.cut++ {
		first, read, spent := r.send(t, k)
		holds := func(at int) bool { return !bytes.Equal(first, firsts[at][r.cut-1]) }
		check(r.cut, holds(0) && !holds(edge-1) || holds(length-edge) && !holds(length-1), !bytes.Equal(read, r.text), spent)
	}
}

func eachForm(t *testing.T, test func(t *testing.T, form func(string) []byte, length int)) {
	for name, form := range forms {
		for _, length := range []int{40, 200} {
			t.Run(fmt.Sprint(name, " of ", length), func(t *testing.T) { test(t, form, length) })
		}
	}
}

func TestARecordIsLengthenedPastTheEdgeOfAValue(t *testing.T) {
	eachForm(t, func(t *testing.T, form func(string) []byte, length int) {
		eachCut(t, cutRequest{spent: allSpent}, form, length, func(cut int, inEdge, swapped bool, spent uint64) {
			if inEdge || !swapped || spent != 0 {
				t.Errorf("cut at %d: in an edge %v, swapped %v, %d blind cuts", cut, inEdge, swapped, spent)
			}
		})
	})
}

func TestEachGuessAtAnEdgeCostsABlindCut(t *testing.T) {
	eachForm(t, func(t *testing.T, form func(string) []byte, length int) {
		guesses := 0
		eachCut(t, cutRequest{headerFirst: true, spent: noneSpent}, form, length, func(cut int, inEdge, swapped bool, spent uint64) {
			if inEdge {
				guesses++
			}
			if inEdge && spent != 1 || !swapped {
				t.Errorf("cut at %d: in an edge %v, swapped %v, %d blind cuts", cut, inEdge, swapped, spent)
			}
		})
		if guesses == 0 {
			t.Error("no record ended in an edge")
		}
	})
}

func TestAPodWithNoBlindCutsLeftCannotGuess(t *testing.T) {
	eachForm(t, func(t *testing.T, form func(string) []byte, length int) {
		eachCut(t, cutRequest{headerFirst: true, spent: allSpent}, form, length, func(cut int, inEdge, _ bool, _ uint64) {
			if inEdge {
				t.Errorf("cut at %d, the record ends in an edge", cut)
			}
		})
	})
}

func TestARecordCrowdedWithAValueCostsABlindCut(t *testing.T) {
	k, d := newKernel(t), newDice(0)
	for _, c := range []struct {
		length         int
		records        []int // of that many requests each
		spent          uint64
		swapped, costs int
	}{
		{40, []int{32}, allSpent, 32, 0},
		{40, []int{33}, allSpent, 32, 0},
		{40, []int{33, 33}, noneSpent, 66, 1},
		{40, []int{1, 100}, allSpent, 101, 0},
		{20, []int{11}, allSpent, 10, 0},
	} {
		value, placeholder := strings.Repeat("7", c.length), d.text(bpf.PlaceholderLetters, c.length)
		k.bind(t, []*secret{{"crowded", value, placeholder, host, "", []string{"auth"}}})
		s, l := newSession(t, sessionOptions{serverName: host}), k.dial(t, d, host, 443)
		for _, requests := range c.records {
			s.write(typeData, bytes.Repeat(headWith(placeholder), requests), 0)
		}
		l.greet(s, c.spent)
		l.send(slices.Concat(s.handshake[len(l.sent):], s.records), false)
		read, err := s.serverRead(l.out[len(s.handshake):])
		testnet.Must(t, err)
		if swapped, costs := bytes.Count(read, []byte(value)), int(k.podState(t).BlindCuts-c.spent); swapped != c.swapped || costs != c.costs {
			t.Errorf("%+v: %d swaps for %d blind cuts", c, swapped, costs)
		}
	}
}

// This sender has nothing more to send until its record has been acknowledged.
func TestAHeldRecordOfASlowSenderIsCutBlindly(t *testing.T) {
	const unheld = uint64(bpf.StateSecretLimitBLIND_CUTS_UNHELD)
	k, d := newKernel(t), newDice(0)
	value, placeholder := strings.Repeat("7", 200), d.text(bpf.PlaceholderLetters, 200)
	k.bind(t, []*secret{{"slow", value, placeholder, host, "", []string{"auth"}}})
	text := headWith(placeholder)
	at := bytes.Index(text, []byte(placeholder))

	for _, cuts := range [][]int{{0, at + 20, len(text)}, {0, at + 100, at + 190, len(text)}} {
		s, l := newSession(t, sessionOptions{serverName: host}), k.dial(t, d, host, 443)
		l.greet(s, unheld)
		l.send(s.handshake[len(l.sent):], false)
		for i := range cuts[1:] {
			s.records = nil
			s.write(typeData, text[cuts[i]:cuts[i+1]], 0)
			start := len(l.sent)
			l.queue(s.records)
			testnet.Eventually(t, "the record to leave", func() bool {
				l.segment(start, len(l.sent), flagACK)
				return l.left[start] || l.reset
			})
		}
		read, err := s.serverRead(l.out[len(s.handshake):])
		if spent := k.podState(t).BlindCuts - unheld; err != nil || !bytes.Equal(read, headWith(value)) || spent != 1 || k.counts(t)["segment_held"] == 0 {
			t.Errorf("cut at %d, the server read %q and %v, for %d blind cuts; %s", cuts, read, err, spent, l)
		}
	}
}
