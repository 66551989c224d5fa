package maps

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"net/netip"
	"slices"
	"strings"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/secrets"
)

// digest identifies the contents of an entry of `secrets` together with its rules and its value.
type digest [sha256.Size]byte

// entry is a checked secret, with what a Sync needs to know of it.
type entry struct {
	Secret
	public   public
	digest   digest
	tag      uint64
	places   uint32
	names    map[uint64]string // by id
	headers  map[uint64]string
	networks []netip.Prefix // as IPv6
}

func newEntry(s Secret) (*entry, error) {
	return newEntryWith(s, publicOf(s.Context, s.Policy.KeepPrefix))
}

func newEntryWith(s Secret, text public) (*entry, error) {
	if err := s.Policy.Check(); err != nil {
		return nil, err
	}
	if err := secrets.CheckPlaceholder(s.Placeholder, s.Value, s.Policy); err != nil {
		return nil, err
	}
	// An entry outlives the call that brought it.
	s.Policy.Hosts, s.Policy.Ports = slices.Clone(s.Policy.Hosts), slices.Clone(s.Policy.Ports)
	s.Policy.In.Headers, s.Policy.Allow = slices.Clone(s.Policy.In.Headers), slices.Clone(s.Policy.Allow)

	e := &entry{Secret: s, public: text, places: uint32(s.Policy.Bits()), names: map[uint64]string{}, headers: map[uint64]string{}}
	e.tag = binary.NativeEndian.Uint64([]byte(secrets.Letters(s.Placeholder, s.Policy)[:tagSize]))
	for _, rule := range s.Policy.Hosts {
		if rule.IsName() {
			e.names[secrets.TextID(rule.Name())] = rule.Name()
		} else {
			e.networks = append(e.networks, rule.Network6())
		}
	}
	for _, name := range s.Policy.In.Headers {
		e.headers[secrets.TextID(name)] = name
	}
	e.digest = e.digestWith(e.record())
	return e, nil
}

func (e *entry) digestWith(record bpf.StateSecret) digest {
	sum := newDigest(&record)
	if len(e.Policy.Allow) > 0 {
		sum.Write(bytesOf(secrets.AllowRecord(e.Policy.Allow)))
	}
	for _, chunk := range e.chunks() {
		sum.Write(bytesOf(&chunk))
	}
	return digest(sum.Sum(nil))
}

func newDigest(record *bpf.StateSecret) hash.Hash {
	sum := sha256.New()
	sum.Write(bytesOf(record))
	return sum
}

// isFor reports whether the entry was made from an equal secret.
func (e *entry) isFor(s *Secret) bool {
	a, b := &e.Policy, &s.Policy
	return e.Placeholder == s.Placeholder && e.Context == s.Context && (e.Value == s.Value || e.Value.Equal(s.Value)) &&
		a.KeepPrefix == b.KeepPrefix && a.MaxLength == b.MaxLength && slices.Equal(a.Hosts, b.Hosts) && slices.Equal(a.Ports, b.Ports) &&
		a.Bits() == b.Bits() && slices.Equal(a.In.Headers, b.In.Headers) && slices.Equal(a.Allow, b.Allow) &&
		a.In.RawURL == b.In.RawURL && a.In.RawBody == b.In.RawBody
}

func (e *entry) record() bpf.StateSecret {
	p := e.Policy
	record := bpf.StateSecret{
		Tag:          e.tag,
		Length:       uint32(len(secrets.Letters(e.Placeholder, p))),
		Shortfall:    uint32(len(secrets.Letters(e.Placeholder, p)) - len(secrets.Letters(string(e.Value.Reveal()), p))),
		Places:       e.places,
		HostCount:    uint32(len(p.Hosts)),
		PortCount:    uint32(len(p.Ports)),
		HeaderCount:  uint32(len(p.In.Headers)),
		PrefixLength: e.public.prefixLength,
		Context:      e.public.id,
	}
	copy(record.Ports[:], p.Ports)
	copy(record.Name[:len(record.Name)-1], e.Name)
	for i, name := range p.In.Headers {
		record.Headers[i] = secrets.TextID(name)
	}
	for i, rule := range p.Hosts {
		record.Hosts[i] = rule.Record()
	}
	return record
}

func (e *entry) chunks() []bpf.StateValueChunk {
	letters, value := secrets.Letters(e.Placeholder, e.Policy), secrets.Letters(string(e.Value.Reveal()), e.Policy)
	value += strings.Repeat(" ", len(letters)-len(value))
	chunks := make([]bpf.StateValueChunk, chunkCount(len(value)))
	for i := range chunks {
		copy(chunks[i].Placeholder[:], letters[i*chunkSize:])
		copy(chunks[i].Value[:], value[i*chunkSize:])
	}
	return chunks
}

func chunkCount(length int) int { return (length + chunkSize - 1) / chunkSize }
