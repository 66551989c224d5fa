package swap_test

import (
	"slices"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

func TestASecretThatIsRefusedBesideASwapIsJudgedInEachRequest(t *testing.T) {
	t.Parallel()
	server := testnet.StartGo(t, testnet.NewHost(t), testnet.ServerOptions{})
	free := dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name})
	ruled := dataplane.NewSecret(t, dataplane.Spec{Hosts: server.Name, Allow: "GET /index.html"})
	pod := dataplane.NewPod(t, free, ruled)
	conn := pod.DialHTTP2(t, server)
	const get, https, root, index = 0x82, 0x87, 0x84, 0x85
	send := func(path byte) string {
		testnet.Must(t, conn.Exchange(0, slices.Concat([]byte{get, https, path},
			testnet.Literal(testnet.NotIndexed, false, ":authority", server.Name),
			testnet.Literal(testnet.NeverIndexed, false, "authorization", free.Placeholder+":"+ruled.Placeholder))))
		return server.Only(t).Header.Get("Authorization")
	}

	const refused = 4
	for range refused {
		want(t, "the header of a request with no rule", send(root), free.Value+":"+ruled.Placeholder)
	}
	want(t, "the count of refusals", pod.Count(t, "request_not_allowed"), refused)
	want(t, "the header of a request with a rule", send(index), free.Value+":"+ruled.Value)
}
