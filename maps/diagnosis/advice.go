package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"getkloak.io/kloak/maps"
)

// What a wider place gives away.
const (
	headerGivesAway   = "A server that logs or forwards that header then shows the value."
	urlGivesAway      = "The value then shows wherever the host logs or repeats a URL."
	bodyGivesAway     = "Any code that holds the placeholder can then have the host store or publish the value, as in a message."
	anywhereGivesAway = "Any code that holds the placeholder can then put the value in any command, and have the host store it."
)

const httpPort, postgreSQLPort, redisPort = 80, 5432, 6379

func isLoginPort(port uint16) bool { return port == redisPort || port == postgreSQLPort }

// advise words a failure for this secret: with its names, and with no advice that is followed already.
func (s secret) advise(seen maps.Sighting) (cause, fix string) {
	var reason maps.Reason
	if reason.UnmarshalText([]byte(seen.What)) == nil {
		cause, fix = s.reworded(reason.Cause()), s.reworded(reason.Fix())
		if to := s.destination(seen); to != "" {
			cause += " Host: " + to + "."
		}
	}
	for _, adviser := range []func(maps.Sighting) (string, string){s.adviseOnName, s.adviseOnWay, s.adviseOnPolicy, s.adviseOnAbsence} {
		ownCause, ownFix := adviser(seen)
		cause, fix = cmp.Or(ownCause, cause), cmp.Or(ownFix, fix)
	}
	if s.LastSwap.After(seen.Last) {
		cause += " Other requests have been swapped."
	}
	return cause, fix
}

func (s secret) adviseOnName(seen maps.Sighting) (cause, fix string) {
	host := s.name(seen.Host)
	near, _ := s.nearestHost(seen.Host)
	vouch := "If " + seen.Addr.String() + " is the host's own address, you can instead " + s.addHost("it") + ", beside the name."
	if !seen.Addr.IsValid() || s.hasAddress(seen) {
		vouch = ""
	}
	switch seen.What {
	case mistypedHost:
		return fmt.Sprintf("%s asked for %s, and the secret's host is spelt %s. Whatever goes there keeps the placeholder.", s.workload(), host, near),
			fmt.Sprintf("If %s is right, write it in place of %s in the secret's hosts %s.", host, near, s.setting("hosts"))
	case siblingHost:
		return fmt.Sprintf("%s asked for %s, and not for the secret's host %s. Whatever goes there keeps the placeholder.", s.workload(), host, near),
			"If that host should have the value, " + s.addHost(host) + "."
	case maps.SignNoSuchHost:
		return "DNS says that " + host + " does not exist.",
			"Correct its spelling in the client and in the secret's hosts " + s.setting("hosts") + ", or give it a DNS record."
	case hostAlias:
		return fmt.Sprintf("%s took the address of %s from %s, and a value goes only to an address that DNS gave.", s.workload(), host, s.either("its hostAliases", "a hosts file")),
			join("Remove that entry, so that the client asks DNS.", vouch)
	case maps.SignUnresolvedHost:
		return fmt.Sprintf("%s connected to %s at %s, which DNS did not give it: the address came from %s, DNS over HTTPS or a cache, or is a SOCKS proxy's.",
				s.workload(), host, address(seen), s.either("hostAliases", "the client's settings")),
			join("Make the client look the name up through plain DNS, and connect again.", vouch)
	case "dns_untrusted":
		return fmt.Sprintf("%s looked %s up at %s, a DNS server that is not trusted.", s.workload(), host, seen.Addr),
			s.either("Let the pod use the cluster's DNS, or have "+seen.Addr.String()+" added to the agent's --trusted-dns-servers.", "Let the command use a server of /etc/resolv.conf.")
	case "wrong_server_name":
		return fmt.Sprintf("%s connected to %s at %s, and its ClientHello named no host.", s.workload(), s.name(s.hostAt(seen)), address(seen)),
			"Make the client connect by the host's name, and send that as SNI."
	}
	return "", ""
}

func (s secret) adviseOnWay(seen maps.Sighting) (cause, fix string) {
	in := s.policy.In
	switch seen.What {
	case "untrusted_proxy":
		return fmt.Sprintf("%s reached %s through the proxy at %s, which is not trusted.", s.workload(), s.name(seen.Host), address(seen)),
			s.either("Have "+address(seen)+" added to the agent's --trusted-proxies", "Set HTTPS_PROXY to that proxy for kloakctl itself") + ", or add the host to NO_PROXY."
	case "no_tunnel":
		return fmt.Sprintf("%s sent a request for %s in plain text to the proxy at %s, and asked for no tunnel. Some versions of axios do that.", s.workload(), s.name(seen.Host), address(seen)), ""
	case unsupportedProxy:
		proxy := cmp.Or(s.proxyOfHosts(), s.proxyFor(seen.Host))
		return fmt.Sprintf("%s reaches the secret's hosts through the proxy %+q, and only a tunnel through an http:// proxy is followed.", s.workload(), proxy),
			"Add the secret's hosts to NO_PROXY, or use an http:// proxy that is " + s.either("among the agent's --trusted-proxies.", "in kloakctl's own HTTPS_PROXY.")
	case "no_key":
		return "No probe saw the key of a connection to " + s.destination(seen) + ", so it was not read. The client's TLS library is likely not probed.",
			"Check with `kloakctl inspect FILE` that the library is supported. A JVM's is only with " + s.either(`getkloak.io/java: "true" on the pod.`, "--java.")
	case "not_tls":
		switch seen.Port {
		case httpPort:
			return "", "Use https://."
		case redisPort:
			return "", "Use rediss://."
		case postgreSQLPort:
			return "", "Connect with sslmode=require and gssencmode=disable."
		}
		fix = "Make the client use TLS, as with https:// or rediss://."
		if !in.Anywhere {
			fix += " If its protocol starts TLS after a cleartext preamble, " + s.addPlace("anywhere") + ". " + anywhereGivesAway
		}
	case "not_http":
		if isLoginPort(seen.Port) {
			return "", "For Redis or PostgreSQL, " + s.addPlace("login") + ". The value then goes only as the password of a login."
		}
		fix = "If the protocol sends the credential as it is, " + s.addPlace("anywhere") + ". " + anywhereGivesAway
		if !in.Login {
			fix += " For Redis or PostgreSQL, login is enough."
		}
	}
	return "", fix
}

func (s secret) adviseOnPolicy(seen maps.Sighting) (cause, fix string) {
	const ifItMust = "Make the client send it only in a place that is allowed. If it cannot, "
	switch seen.What {
	case "wrong_host":
		host := s.name(seen.Host)
		if seen.Host == "" {
			host = seen.Addr.String()
		}
		return "The placeholder went to " + host + ", which is not among the secret's hosts.", "If that host should have the value, " + s.addHost(host) + "."
	case "wrong_port":
		return "", fmt.Sprintf("If that port should have the value, add %d to the secret's ports %s.", seen.Port, s.setting("port"))
	case "in_url":
		return "", ifItMust + s.addPlace("url") + ". " + urlGivesAway
	case "in_body":
		if s.Swaps > 0 {
			fix = "It is swapped elsewhere, so nothing needs doing if the body only quotes it, as a prompt may."
		}
		return "", join(fix, ifItMust+s.addPlace("body")+".", bodyGivesAway)
	case "in_other_header":
		if s.policy.In.Header {
			return "The placeholder was in a header that decides how a request is read or answered, such as Host, where nothing is swapped.", "Make the client send it in another header."
		}
		if !s.policy.In.Auth {
			return "", ifItMust + s.addPlace("auth") + " for a usual credential header, or add header:NAME for another. " + headerGivesAway
		}
		return "", ifItMust + s.addPlace("header:NAME") + ", with that header's name. " + headerGivesAway
	case "request_not_allowed", "request_ambiguous":
		if last := s.pod.LastRefusedRequest; last != nil && last.Secret == s.Secret && last.Reason.String() == seen.What {
			shown := maps.Event{Method: s.withoutPlaceholders(last.Method), Path: s.withoutPlaceholders(last.Path)}
			cause = fmt.Sprintf("%s Request: %s to %s.", last.Reason.Cause(), shown.Request(), s.destination(seen))
		}
	}
	return cause, ""
}

func (s secret) adviseOnAbsence(seen maps.Sighting) (cause, fix string) {
	to := s.destination(seen)
	unprotect := s.either("take this key out of the Secret's protected keys (getkloak.io/keys)", "leave it out of --secret and the secrets file, and name it with --pass if an env file has it")
	switch seen.What {
	case maps.SignSigV4:
		return "Requests to " + to + " are signed with AWS SigV4. The client signs with the placeholder, and no swap can mend a signature.",
			"Use a bearer token if the service has one. Otherwise give the client short-lived credentials, and " + unprotect + "."
	case maps.SignHashedLogin:
		return "PostgreSQL at " + to + " asked for SCRAM or MD5, so the client sent a hash of the placeholder, which cannot be swapped.",
			"Give this user the method password in a hostssl line of pg_hba.conf. If that cannot be, " + unprotect + "."
	case maps.SignUnboundPlaceholder:
		return "A request to " + to + " had a placeholder that is not bound here: it is " + s.either("another pod's, or an earlier one.", "from an earlier run, or another secret's."),
			"Remove the copy that the client has saved, and let it read the secret again" + s.either(" from its variable or volume. If that has the old one, create the pod again.", " from its variable or file.")
	case "http_upgraded":
		return "A connection to " + to + " was upgraded, as to a WebSocket, with no swap in its request. A placeholder in its frames goes out as it is.",
			"Make the client send the credential in the upgrade request's Authorization header."
	}
	return "", ""
}

func join(sentences ...string) string {
	return strings.Join(slices.DeleteFunc(sentences, func(s string) bool { return s == "" }), " ")
}
