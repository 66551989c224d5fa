package swap_test

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

// One request has the placeholder in every place at once, and each policy picks out its own.
func TestPlaces(t *testing.T) {
	credentials := []string{"Authorization", "X-Api-Key", "Private-Token", "X-Client-Secret", "X-Password", "X-Auth"}
	headers := slices.Concat(credentials, []string{"X-Note", "Origin", "Idempotency-Key", "X-Amz-Meta-Token"})
	everywhere := slices.Concat(headers, []string{"url", "body"})
	for in, swapped := range map[string][]string{
		"":                  credentials,
		"header":            headers,
		"header:X-Api-Key":  {"X-Api-Key"},
		"header:x-note,url": {"X-Note", "url"},
		"url":               {"url"},
		"body":              {"body"},
		"header,url,body":   everywhere,
		"anywhere":          everywhere,
	} {
		t.Run("in="+in, func(t *testing.T) {
			eachHTTP(t, func(t *testing.T, version string) {
				s := bind(t, goServer(t), dataplane.Spec{In: in})
				args := []string{version, "-d", "client_secret=" + s.Placeholder, s.server.URL("/v1/" + s.Placeholder + "?key=" + s.Placeholder)}
				for _, header := range headers {
					args = append(args, "-H", header+": "+s.Placeholder)
				}
				s.curl(t, args...)

				got := s.server.Only(t)
				token := func(place string) string {
					if slices.Contains(swapped, place) {
						return s.Value
					}
					return s.Placeholder
				}
				for _, header := range headers {
					want(t, header, got.Header.Get(header), token(header))
				}
				want(t, "the URL", got.URI, "/v1/"+token("url")+"?key="+token("url"))
				want(t, "the body", got.Body, "client_secret="+token("body"))
			})
		})
	}
}

func TestBasicCredentialsAtEachAlignment(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		s := bind(t, nginx(t, testnet.ServerOptions{}), dataplane.Spec{})
		for _, form := range []string{"bob:$K", "anne:$K", "carol:$K", "$K:", "$K:x-oauth-basic"} {
			s.curl(t, version, "-u", strings.ReplaceAll(form, "$K", s.Placeholder), s.server.URL("/"))
			want(t, form, basicCredentials(s.server.Only(t)), strings.ReplaceAll(form, "$K", s.Value))
		}
	})
}

func basicCredentials(request testnet.Request) string {
	decoded, _ := base64.StdEncoding.Strict().DecodeString(strings.TrimPrefix(request.Header.Get("Authorization"), "Basic "))
	return string(decoded)
}

func TestValuesThatAURLOrBodyWouldMisread(t *testing.T) {
	const value = `a+b/c"d+e/f"0123456789`
	for _, in := range []string{"url", "body"} {
		parallel(t, in, func(t *testing.T) {
			if _, err := (dataplane.Spec{Value: value, Hosts: "api.example.test", In: in}).Secret(); err == nil {
				t.Error("the value was accepted without a word")
			}
			s := bind(t, goServer(t), dataplane.Spec{Value: value, In: in + ":raw"})
			s.curl(t, "--http1.1", "-d", s.Placeholder, s.server.URL("/?"+s.Placeholder))
			got := s.server.Only(t)
			want(t, in, map[string]string{"url": got.URI[2:], "body": got.Body}[in], value)
		})
	}
}

func TestGitClone(t *testing.T) {
	t.Parallel()
	emptyRepository := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _, ok := r.BasicAuth(); !ok {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if !strings.HasSuffix(r.URL.Path, "/info/refs") {
			http.NotFound(w, r)
		}
	})
	s := bind(t, nginx(t, testnet.ServerOptions{Handler: emptyRepository}), dataplane.Spec{})
	s.pod.Run(t, "git", "clone", "https://x:"+s.Placeholder+"@"+s.server.Name+"/r.git")
	requests := s.server.Take()
	want(t, "the credentials", basicCredentials(requests[len(requests)-1]), "x:"+s.Value)
}

func TestAPlaceThatWasNotAllowedIsCounted(t *testing.T) {
	eachHTTP(t, func(t *testing.T, version string) {
		s := bind(t, goServer(t), dataplane.Spec{})
		body := `{"key":"` + s.Placeholder + `"}`
		s.curl(t, version, "-H", s.bearer(), "-H", "X-Note: "+s.Placeholder, "--json", body, s.server.URL("/?key="+s.Placeholder))
		want(t, "the body", s.wantSwapped(t, 1)[0].Body, body)
		s.pod.WantCounted(t, "in_url", "in_other_header", "in_body")
	})
}
