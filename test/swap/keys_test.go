package swap_test

import (
	"crypto/cipher"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"testing"
	_ "unsafe" // for linkname

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const (
	keysPerGroup = int(bpf.StateKeyLimitKEYS_PER_PAGE * bpf.StateKeyLimitKEY_PAGES_PER_GROUP)
	keysInRing   = int(bpf.StateKeyLimitKEYS_PER_PAGE * bpf.StateKeyLimitKEY_PAGES_PER_POD)
)

//go:linkname newTrafficCipher crypto/tls.aeadAESGCMTLS13
func newTrafficCipher(key, iv []byte) cipher.AEAD

// makeKeys shows the probes what other handshakes in the pod would, four keys for each.
func (s story) makeKeys(t *testing.T, count int) {
	t.Helper()
	before := s.pod.Count(t, "key_captured")
	testnet.Must(t, s.pod.Do(func() error {
		material := make([]byte, 16+12)
		for range count {
			_, _ = rand.Read(material)
			newTrafficCipher(material[:16], material[16:])
		}
		return nil
	}))
	want(t, "the number of keys captured", int(s.pod.Count(t, "key_captured")-before), count)
}

func (s story) keyUpkeep(t *testing.T) (upkeep bpf.StateKeyUpkeep) {
	t.Helper()
	testnet.Must(t, dataplane.Loader.State().Map("key_upkeep").Lookup(uint64(s.pod.Network.ID), &upkeep))
	return upkeep
}

// A pool may open a connection long before its first request.
func TestAnIdleConnectionKeepsItsKey(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{})
	oldest, abandoned := s.pod.DialTLS(t, s.server), s.pod.DialTLS(t, s.server)
	s.makeKeys(t, 2*keysInRing)
	newer := s.pod.DialTLS(t, s.server)
	s.makeKeys(t, 2*keysInRing)
	testnet.Must(t, errors.Join(oldest.Exchange(s.request()), newer.Exchange(s.request())))
	s.wantSwapped(t, 2)

	// This one leaves HTTP with no swap, so neither direction has a use for its key.
	upgraded := s.pod.DialTLS(t, s.server)
	testnet.Must(t, upgraded.Exchange(s.server.Get("Connection: Upgrade", "Upgrade: websocket")))
	testnet.Must(t, errors.Join(abandoned.Wire.SetLinger(0), testnet.CloseNow(abandoned.Wire)))
	s.makeKeys(t, keysInRing)
	upkeep := s.keyUpkeep(t)
	want(t, "the number of pages still saved", upkeep.PagesSaved, 0)
	want(t, "the number of groups still held", upkeep.GroupsHeld, 0)
	want(t, "the number of connections that wait", upkeep.Awaited, 0)
}

func TestAPodHoldsOnlyItsShareOfKeys(t *testing.T) {
	t.Parallel()
	s := bind(t, goServer(t), dataplane.Spec{})
	first := s.pod.DialTLS(t, s.server)
	const share = int64(bpf.StateKeyLimitPOD_KEY_GROUPS_HELD_MAX)
	for range share/2 + 1 {
		s.makeKeys(t, 2*keysPerGroup)
		s.pod.DialTLS(t, s.server)
	}
	s.pod.WantCounted(t, "keys_full")
	want(t, "the number of groups held", s.keyUpkeep(t).GroupsHeld, share)
	testnet.Must(t, errors.Join(first.Exchange(s.request()), s.pod.DialTLS(t, s.server).Exchange(s.request())))
	s.wantSwapped(t, 2)
}

// A busy client's thread may stand still between making a key and using it.
func TestAKeyIsFoundFarFromWhereItIsUsed(t *testing.T) {
	for name, options := range map[string]testnet.ServerOptions{
		"tls1.3":             {},
		"tls1.2/aes256":      {TLS: tls.VersionTLS12, Cipher: testnet.AES256},
		"tls1.2/chacha20":    {TLS: tls.VersionTLS12, Cipher: testnet.ChaCha20},
		"client certificate": {ConfigureTLS: func(config *tls.Config) { config.ClientAuth = tls.RequireAnyClientCert }},
	} {
		parallel(t, name, func(t *testing.T) {
			s := bind(t, testnet.StartGo(t, testnet.NewHost(t), options), dataplane.Spec{})
			config := s.server.ClientConfig()
			config.Certificates = []tls.Certificate{s.server.Certificate(t).TLS}
			wire := s.pod.DialWire(t, s.server.Address())
			writes := 0
			wire.Cut = func(data []byte) [][]byte {
				if writes++; writes == 2 {
					s.makeKeys(t, keysInRing+4*keysPerGroup)
				}
				return [][]byte{data}
			}
			testnet.Must(t, s.pod.StartTLS(t, wire, config).Exchange(s.request()))
			s.wantSwapped(t, 1)
		})
	}
}
