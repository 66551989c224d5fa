package capture

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/subtle"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/crypto/chacha20poly1305"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const (
	headerSize       = 5
	tagSize          = 16
	changeCipherSpec = 20
	handshake        = 22
)

// Keys reads a pod's candidates.
func Keys(pod *dataplane.Pod) (keys []bpf.StateKey) {
	var page bpf.StateKeyPage
	ring := dataplane.Loader.State().Map(bpf.StateMapKeys)
	for at := (bpf.StateKeyPageKey{Pod: uint64(pod.Network.ID)}); ring.Lookup(&at, &page) == nil; at.Page++ {
		keys = append(keys, page.Keys[:]...)
	}
	return slices.DeleteFunc(keys, func(key bpf.StateKey) bool { return key.KeyLength == 0 })
}

// Used counts the keys that opened each side's records.
type Used struct{ Client, Server int }

// WantOpened fails the test unless the pod's candidates open every encrypted record that has passed
// the tap since the last call, but for those of a server's handshake in TLS 1.3.
func (tap *Tap) WantOpened(t testing.TB, pod *dataplane.Pod) Used {
	t.Helper()
	return tap.WantOpenedBy(t, Keys(pod))
}

// WantOpenedBy is WantOpened with the candidates of an earlier moment.
func (tap *Tap) WantOpenedBy(t testing.TB, keys []bpf.StateKey) (used Used) {
	t.Helper()
	streams := tap.take()
	if len(streams) == 0 {
		t.Fatal("no connection passed the tap")
	}
	for i, sent := range streams {
		client, err := openStream([]byte(sent.client.String()), keys, false)
		if err != nil {
			t.Fatalf("connection %d, from the client: %v", i, err)
		}
		server, err := openStream([]byte(sent.server.String()), keys, true)
		if err != nil {
			t.Fatalf("connection %d, from the server: %v", i, err)
		}
		used = Used{used.Client + client, used.Server + server}
	}
	return used
}

func openStream(stream []byte, keys []bpf.StateKey, skipHandshake bool) (used int, err error) {
	var current bpf.StateKey
	var sequence uint64
	changed := false
	for len(stream) >= headerSize {
		size := headerSize + int(binary.BigEndian.Uint16(stream[3:]))
		if size > len(stream) {
			break
		}
		record := stream[:size]
		stream = stream[size:]
		switch {
		case record[0] == changeCipherSpec:
			changed = true
		case record[0] == handshake && (!changed || isHello(record[headerSize:])):
		case used > 0 && opens(current, sequence, record):
			sequence++
		default:
			i := slices.IndexFunc(keys, func(key bpf.StateKey) bool { return opens(key, 0, record) })
			if i < 0 && used == 0 && skipHandshake && record[0] != handshake {
				continue
			}
			if i < 0 {
				return used, fmt.Errorf("none of %d candidates opens the record of type %d that follows %d under key %d", len(keys), record[0], sequence, used)
			}
			current, sequence, used = keys[i], 1, used+1
		}
	}
	if used == 0 {
		return 0, fmt.Errorf("none of %d candidates opens any record", len(keys))
	}
	return used, nil
}

// isHello knows the hellos that follow a HelloRetryRequest, which are in the clear.
func isHello(body []byte) bool {
	const clientHello, serverHello = 1, 2
	return len(body) >= 4 && (body[0] == clientHello || body[0] == serverHello) &&
		int(binary.BigEndian.Uint32(body)&0xffffff) == len(body)-4
}

// opens tries a record in each way that the candidate's lengths and cipher allow.
func opens(key bpf.StateKey, sequence uint64, record []byte) bool {
	header, body := record[:headerSize], record[headerSize:]
	number := binary.BigEndian.AppendUint64(nil, sequence)
	nonce := key.Iv
	if key.IvLength == 4 {
		body = body[copy(nonce[4:], body):]
	} else {
		subtle.XORBytes(nonce[4:], nonce[4:], number)
	}
	tls12 := binary.BigEndian.AppendUint16(slices.Concat(number, header[:3]), uint16(len(body)-tagSize))
	for _, aead := range aeads(key) {
		for _, data := range [][]byte{header, tls12} {
			if _, err := aead.Open(nil, nonce[:], body, data); err == nil {
				return true
			}
		}
	}
	return false
}

func aeads(key bpf.StateKey) (list []cipher.AEAD) {
	secret, kind := key.Key[:key.KeyLength], bpf.StateKeyCipher(key.Cipher)
	if block, err := aes.NewCipher(secret); err == nil && kind != bpf.StateKeyCipherKEY_CIPHER_CHACHA20 {
		if gcm, err := cipher.NewGCM(block); err == nil {
			list = append(list, gcm)
		}
	}
	if chacha, err := chacha20poly1305.New(secret); err == nil && kind != bpf.StateKeyCipherKEY_CIPHER_AES_GCM {
		list = append(list, chacha)
	}
	return list
}
