package maps

// Cause says in a sentence what the programs saw when they counted the reason.
func (r Reason) Cause() string {
	if a, ok := advice[r.String()]; ok {
		return a.cause
	}
	return "A later release of Kloak counted something that this one does not know."
}

// Fix says in a sentence or two what to do about a refusal. It is empty for progress.
func (r Reason) Fix() string {
	if a, ok := advice[r.String()]; ok {
		return a.fix
	}
	return "Use the kloakctl of the release that `kloakctl status` shows."
}

const (
	fixHosts  = "If that host should have the value, add it to the secret's hosts (getkloak.io/hosts)."
	fixReport = "If it goes on with an ordinary client, report it with the output of `kloakctl watch`."
)

// By the names that users see, which never change.
var advice = map[string]struct{ cause, fix string }{
	"swapped":              {cause: "A placeholder was swapped for its value."},
	"connection_followed":  {cause: "A connection went to a host that one of the pod's secrets names."},
	"key_captured":         {cause: "A probe saw a TLS library set up a key."},
	"key_found":            {cause: "A captured key proved to be a connection's."},
	"connection_reset":     {cause: "A connection was reset, for the reason that was counted with it."},
	"segment_held":         {cause: "A segment that ends like a placeholder's start waited for the next."},
	"segment_early":        {cause: "A segment came before those ahead of it, and had to be sent again."},
	"icmp_scrubbed":        {cause: "An ICMP error lost its quote of patched bytes."},
	"dns_query":            {cause: "The pod asked for a name that one of its secrets has."},
	"dns_learned":          {cause: "The addresses in a trusted answer were recorded."},
	"dns_rewritten":        {cause: "An answer was given the host's virtual IPs."},
	"virtual_ip_allocated": {cause: "A host got a virtual IP for one of its addresses."},
	"virtual_ip_connected": {cause: "A connection to a virtual IP went to one of its host's addresses."},
	"masked":               {cause: "A host sent a value back, and the client got its placeholder. So an error that quotes the placeholder is about the real value."},

	"wrong_host": {"The placeholder went to a host that its secret does not allow, or to an address that DNS no longer gives for it.", fixHosts},
	"wrong_port": {"The placeholder went to a port that its secret does not allow.",
		"If that port should have the value, add it to the secret's ports (getkloak.io/port)."},
	"wrong_host_header": {"The request's Host or :authority is not the host that the connection was made to.",
		"Make the client connect to the host that it names in the request."},
	"in_other_header": {"The placeholder was in a header that its secret does not allow.",
		"Add header:NAME, with that header's name, to the secret's places (getkloak.io/in)."},
	"in_url": {"The placeholder was in the URL, which its secret does not allow.",
		"If the server neither echoes nor publishes URLs, add url to the secret's places (getkloak.io/in)."},
	"in_body": {"The placeholder was in the body, which its secret does not allow.",
		"If the server neither echoes nor stores that body, add body to the secret's places (getkloak.io/in)."},
	"placeholder_altered": {"Text started like a placeholder and went on differently.",
		"Make the client send the placeholder whole and unchanged."},
	"too_late": {"The client paused after a placeholder's first letters, where its message might have ended, and they had to leave unswapped.",
		"Make the client write the credential in one piece."},
	"cut_swaps_off": {"An earlier release left a placeholder that a TLS record cut, because the pod had had too many such records.",
		"Nothing: this release does not count it, and swaps for that pod again."},
	"hpack_no_fit": {"In HTTP/2 the value's compressed form is longer than the placeholder's.",
		"Make the client use HTTP/1.1, or use a longer value of letters and digits."},
	"field_too_long": {"A header field was too long to be rewritten.",
		"Send the credential in a header of its own, or make the client use HTTP/1.1."},
	"secret_changed": {"The value or its policy changed while a connection was using it.",
		"Nothing, if the client tries again: a new connection gets the new value."},
	"echo_request": {"The request asked the server to send it back, with TRACE or TRACK as its method or in a header that overrides the method.",
		"Send such requests without the credential. If the client has no reason to make them, find out what runs in the pod."},
	"outside_login": {"The placeholder went to Redis or PostgreSQL, but not as the password of a login.",
		"Make the client send it as the password. If it does so already, find out what runs in the pod."},
	"request_not_allowed": {"The request's method and path match none of the secret's rules.",
		"If that request should have the value, add it to the secret's rules (getkloak.io/allow)."},
	"request_ambiguous": {"Servers could read the request's method or path in more than one way, so it matches none of the secret's rules.",
		"Make the client send a plain path, with no dot segment, doubled or encoded slash, backslash or semicolon, and no header that overrides the method. If the API needs %2F, use a credential with narrower rights and no rules."},

	"not_tls": {"A connection to an allowed host did not start with TLS.",
		"Use https:// or rediss://. For PostgreSQL, require TLS, set gssencmode=disable, and add login to the secret's places (getkloak.io/in); for another protocol with a cleartext preamble, add anywhere."},
	"wrong_server_name": {"The ClientHello named no host, or another than the one that the address belongs to.",
		"Make the client connect by the host's name. " + fixHosts},
	"tls_malformed": {"The client sent TLS that could not be read with certainty.", fixReport},
	"no_key": {"None of the captured keys opened the connection's records.",
		"Check with `kloakctl inspect FILE` that the client's TLS library is supported, and with `kloakctl probes` that it is probed."},
	"unsupported_cipher": {"The connection uses a TLS version or a cipher that cannot be patched.",
		"Let both sides use TLS 1.2 or 1.3 with AES-GCM or ChaCha20-Poly1305."},
	"early_data":    {"The client sent TLS 1.3 early data, which the server may not have read.", "Turn off early data (0-RTT) in the client."},
	"renegotiation": {"The connection was renegotiated.", "Use TLS 1.3, or make the client open a new connection."},
	"not_http": {"What the client sent inside TLS is not HTTP.",
		"For Redis or PostgreSQL add login, and for another protocol anywhere, to the secret's places (getkloak.io/in)."},
	"http_malformed": {"A request broke the rules of HTTP, so the server might read it otherwise.",
		"Make the client send well-formed requests, with CRLF at the end of each line."},
	"http_ambiguous": {"A request's length could be read in two ways.",
		"Make the client send one Content-Length, or Transfer-Encoding: chunked, and not both."},
	"http_upgraded": {"The connection left HTTP through CONNECT or Upgrade, and nothing after that request is swapped.",
		"Send the credential in the upgrade request's headers. Reach a proxy with http://, not https://."},
	"tcp_unsupported": {"The connection used urgent data, MPTCP, IP options, fragments or IPv6 extension headers, or both ends opened it at once.",
		"Make the client use plain TCP."},
	"tx_timestamp": {"The socket asked for transmit timestamps, which would hand patched bytes back to it.",
		"Turn off SO_TIMESTAMPING in the client."},
	"routed_back": {"The pod's own packets were routed back to it, which would show it patched bytes.",
		"Point the host at a server outside this pod."},
	"false_source": {"The pod sent from an address that is not its own.", "Make the client bind to the pod's address, or to none."},
	"connections_full": {"The pod or the node has as many followed connections as it can hold.",
		"Make clients reuse or close their connections; `kloakctl conns` shows who holds them."},
	"pages_full": {"Too much of what the pod sent is waiting to be acknowledged.",
		"Look for a slow or lossy path to the host, or send fewer requests at once."},
	"packet_error": {"The kernel could not read or write a packet.", "Check that the node has memory to spare. " + fixReport},
	"unsafe_cut": {"A TLS 1.3 record ended inside a value that its connection had not carried yet, which could test a guess at it. The record's end could not be moved, so that connection was reset.",
		"Make the client send the credential near the start of a write, or use TLS 1.2. If it does so already, find out what runs in the pod."},
	"crowded_record": {"One TLS 1.3 record held so many copies of a value that its connection had not carried yet that it could test a guess at it. That connection was reset.",
		"Make the client send one request with the credential before it sends many at once, or use HTTP/2."},
	"untrusted_proxy": {"The pod asked a proxy that is not trusted for a tunnel to a secret's host.",
		"Add the proxy to the agent's --trusted-proxies, or let the pod reach the host directly. Under `kloakctl run`, set HTTPS_PROXY for kloakctl itself."},
	"no_tunnel": {"The pod gave a proxy an https:// URL of a secret's host in plain text, and asked for no tunnel. Some versions of axios do that.",
		"Make the client tunnel with CONNECT, or add the host to NO_PROXY."},
	"tunnel_unread": {"A CONNECT request, or the proxy's answer, could be read in two ways, or the client did not wait for the answer.",
		"Send CONNECT HOST:PORT with no body and no other Host, and start TLS after the proxy's 200. Or add the host to NO_PROXY."},

	"unmaskable_echo": {"A host sent a value back, and part of it had reached the pod before the rest came, so the connection was reset.",
		"Find out why the host repeats the credential. If the client may read it, set the secret's mask to off (getkloak.io/mask)."},
	"response_unread": {"A response could not be searched, so a value in it would have reached the client: its key was not found, it was compressed though the request did not allow that, or it broke the rules of TLS or HTTP.",
		"Check that the host does not compress unasked, and with `kloakctl inspect FILE` that the client's TLS library is supported. If that host never repeats the credential, set the secret's mask to off (getkloak.io/mask)."},

	"keys_full": {"There is no room for more captured keys, on the node or in the pod's share for connections that have yet to send a request.", "Check the key maps in `kloakctl status`, and that the node has memory to spare. Close connections that are never used."},
	"key_unreadable": {"A probe could not read a key from the process's memory.",
		"Check that the node is not swapping the pod's memory out. " + fixReport},

	"dns_untrusted": {"The pod asked a DNS server that is not trusted.",
		"Let the pod use the cluster's DNS, or add the server to the agent's --trusted-dns-servers. Under `kloakctl run`, use a server of /etc/resolv.conf."},
	"dns_unsolicited": {"A DNS answer matched no query of the pod, or did not come from outside it.",
		"Let the pod ask a trusted server itself, and check that the server answers in time."},
	"dns_malformed": {"A DNS answer could not be read with certainty.", "Check that the DNS server sends whole, unfragmented answers."},
	"dns_not_rewritten": {"An answer's addresses were learned, but it had a form that cannot take a virtual IP.",
		"Nothing, unless the client keeps those addresses for long."},
	"names_full": {"The node has no room for more names.", "Use narrower wildcards in the secrets' hosts (getkloak.io/hosts)."},
	"virtual_ips_full": {"No virtual IP was left for the pod, so it got some or all of the host's real addresses.",
		"Widen --virtual-ip-range, shorten --virtual-ip-retention, or use narrower wildcards."},
	"virtual_ip_unknown": {"The pod connected to a virtual IP that stands for no address.",
		"Make the client look the name up again. If real hosts use that range, change --virtual-ip-range."},
	"other_interface": {"A connection to a secret's host left by an interface that Kloak does not serve, or by another than it began on.",
		"Route the host through the pod's main interface, or another veth that has a default route."},
}
