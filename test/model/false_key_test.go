package model

import (
	"bytes"
	"crypto/cipher"
	"crypto/subtle"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
)

func xor(a, b []byte) []byte {
	out := make([]byte, len(a))
	subtle.XORBytes(out, a, b)
	return out
}

// combine gives, as bits, the rows that sum to the target, and some that sum to zero.
func combine(rows [][]byte, target []byte) (sum, null *big.Int) {
	type row struct{ value, from *big.Int }
	basis := map[int]row{}
	reduce := func(value, from *big.Int) row {
		for b, ok := basis[value.BitLen()]; ok; b, ok = basis[value.BitLen()] {
			value.Xor(value, b.value)
			from.Xor(from, b.from)
		}
		return row{value, from}
	}
	for i, bits := range rows {
		if r := reduce(new(big.Int).SetBytes(bits), new(big.Int).SetBit(new(big.Int), i, 1)); r.value.Sign() == 0 {
			null = r.from
		} else {
			basis[r.value.BitLen()] = r
		}
	}
	return reduce(new(big.Int).SetBytes(target), new(big.Int)).from, null
}

// firstRecord is the arithmetic of a connection's first record of data, under one key.
type firstRecord struct {
	aead cipher.AEAD
	iv   []byte
	size int // with the content type
}

func (r firstRecord) seal(text []byte) []byte {
	length := r.size + r.aead.Overhead()
	return r.aead.Seal(nil, r.iv, text, []byte{typeData, 3, 3, byte(length >> 8), byte(length)})
}

func (r firstRecord) keystream() []byte { return r.seal(make([]byte, r.size))[:r.size] }

func (r firstRecord) tag(ciphertext []byte) []byte {
	return r.seal(xor(ciphertext, r.keystream()))[r.size:]
}

// effect is how the tag changes with the lowest bit of one byte.
func (r firstRecord) effect(at int) []byte {
	changed := make([]byte, r.size)
	changed[at] = 1
	return xor(r.tag(changed), r.tag(make([]byte, r.size)))
}

// acceptedGuesses has a pod try each hex digit for the first of a value, in a record that ends
// there and is under a false key. Before it come copies of the placeholder, if asked for, that
// cancel in the tag under both keys.
func acceptedGuesses(t *testing.T, k *kernel, placeholder string, withCopies bool, spent uint64) (accepted string) {
	const head, spare, slots, stride = "GET / HTTP/1.1\r\nHost: " + host + "\r\nAuthorization: ", 160, 270, 48
	text := []byte(head + strings.Repeat("b", spare) + strings.Repeat("a", slots*stride) + placeholder[:1])
	slot := func(i int) int { return len(head) + spare + stride*i }

	// The content type must come out the same under both keys.
	d, s := newDice(0), newSession(t, sessionOptions{serverName: host})
	server := firstRecord{s.aead, s.iv, len(text) + 1}
	kernel, falseKey := server, []byte(nil)
	for falseKey == nil || kernel.keystream()[len(text)] != server.keystream()[len(text)] {
		falseKey = []byte(d.text(letters, 16))
		s.setKey(t, falseKey, s.iv)
		kernel.aead = s.aead
	}

	var slotRows, spareRows [][]byte
	for i := range slots {
		slotRows = append(slotRows, slices.Concat(server.effect(slot(i)), kernel.effect(slot(i))))
	}
	for i := range spare {
		spareRows = append(spareRows, xor(server.effect(len(head)+i), kernel.effect(len(head)+i)))
	}
	_, cancelling := combine(slotRows, nil)
	for i := range slots {
		if withCopies && cancelling.Bit(i) == 1 {
			copy(text[slot(i):], placeholder)
		}
	}

	for _, guess := range []byte("0123456789abcdef") {
		// The spare letters make the two keys agree on the tag, if the guess is right.
		patched := xor(slices.Concat(text[:len(text)-1], []byte{guess, typeData}), kernel.keystream())
		flips, _ := combine(spareRows, xor(server.tag(patched), kernel.tag(patched)))
		sent := bytes.Clone(text)
		for i := range spare {
			sent[len(head)+i] ^= byte(flips.Bit(i))
		}

		s, l := newSession(t, sessionOptions{serverName: host}), k.dial(t, d, host, 443)
		s.keys = s.keys[:1]
		s.setKey(t, falseKey, s.iv)
		l.greet(s, spent)
		l.send(s.handshake[len(l.sent):], false)
		s.write(typeData, sent, 0)
		s.write(typeData, []byte(placeholder[1:]+"\r\n\r\n"), 0)
		start := len(l.sent)
		l.send(s.records, false)
		l.reply(make([]byte, 100)) // what hides a rejection
		if _, err := s.serverRead(l.out[start:][:firstRecordSize(s.records)]); err == nil && !l.reset {
			accepted += string(guess)
		}
	}
	return accepted
}

func TestAFalseKeyTestsGuessesOnlyWhileBlindCutsLast(t *testing.T) {
	const value = "3f9a1c07be52d846a0c3e7f1925b6d48c0ffee12"
	k, placeholder := newKernel(t), newDice(0).text(bpf.PlaceholderLetters, len(value))
	for _, withCopies := range []bool{false, true} {
		for spent, want := range map[uint64]string{allSpent - 1: value[:1], allSpent: ""} {
			t.Run(fmt.Sprintf("copies %v, %d spent", withCopies, spent), func(t *testing.T) {
				k.bind(t, []*secret{{"guessed", value, placeholder, host, "", []string{"auth"}}})
				if got := acceptedGuesses(t, k, placeholder, withCopies, spent); got != want {
					t.Errorf("the server accepted the guesses %q, want %q", got, want)
				}
			})
		}
	}
}
