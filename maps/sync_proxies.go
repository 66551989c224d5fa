package maps

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/secrets"
)

const proxyPortBits = 32

// trustProxies also makes the name rules by which each pod learns where a proxy's name leads.
func (p *pass) trustProxies(proxies []Proxy) error {
	if err := checkProxies(proxies); err != nil {
		return err
	}
	networks, names := map[bpf.PatchProxyNetworkKey]uint32{}, map[uint32]bpf.PatchProxyName{}
	for _, proxy := range proxies {
		if !proxy.Host.IsName() {
			network := proxy.Host.Network6()
			networks[bpf.PatchProxyNetworkKey{PrefixLength: uint32(proxyPortBits + network.Bits()), Port: uint32(proxy.Port), Addr: network.Addr().As16()}] = 0
			continue
		}
		record, id := bpf.PatchProxyName{Port: uint32(proxy.Port)}, secrets.TextID(proxy.Host.Name())
		copy(record.Name.Text[:], proxy.Host.Name())
		if proxy.HasStandIn {
			record.HasStandIn = 1
			names[uint32(len(names))] = record
			continue
		}
		if err := p.nameRules.put(bpf.StateName{Text: record.Name.Text}, id); err != nil {
			return err
		}
		names[uint32(len(names))], p.want.names[id] = record, true
		p.proxyRules = append(p.proxyRules, id)
	}
	return errors.Join(replace(p.state, bpf.PatchMapProxyNetworks, networks), replace(p.state, bpf.PatchMapProxyNames, names))
}

func replace[K, V comparable](s *State, name string, want map[K]V) error {
	t, err := readTable[K, V](s, name, "trusted proxies", nil)
	if err != nil {
		return err
	}
	if err := t.prune(in(want)); err != nil {
		return err
	}
	for key, value := range want {
		if err := t.put(key, value); err != nil {
			return err
		}
	}
	return nil
}

// Proxies lists the trusted proxies.
func (s *State) Proxies() (proxies []Proxy, err error) {
	proxies = []Proxy{}
	// Layout 1 has none.
	if s.Map(bpf.PatchMapProxyNames) == nil {
		return proxies, nil
	}
	var errs []error
	add := func(host string, port uint32) {
		proxy := Proxy{Port: uint16(port)}
		errs = append(errs, proxy.Host.UnmarshalText([]byte(host)))
		proxies = append(proxies, proxy)
	}
	namesErr := scan(s, bpf.PatchMapProxyNames, func(_ *uint32, proxy *bpf.PatchProxyName) { add(zeroPadded(proxy.Name.Text[:]), proxy.Port) })
	networksErr := scan(s, bpf.PatchMapProxyNetworks, func(key *bpf.PatchProxyNetworkKey, _ *uint32) {
		add(netip.PrefixFrom(netip.AddrFrom16(key.Addr), int(key.PrefixLength)-proxyPortBits).String(), key.Port)
	})
	slices.SortFunc(proxies, func(a, b Proxy) int { return cmp.Compare(a.String(), b.String()) })
	return proxies, errors.Join(append(errs, namesErr, networksErr)...)
}
