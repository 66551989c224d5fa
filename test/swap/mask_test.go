package swap_test

import (
	"compress/gzip"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/clients"
	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const tokenSize = 36

var (
	refusal = echo{status: http.StatusUnauthorized, inBody: 1, before: 30, after: 10}
	// usualEchoes reach the last byte of what is searched by default.
	usualEchoes = []echo{
		refusal,
		{inHeader: true, after: 2},
		{inBody: 1},
		{inBody: 1, before: 4*kib - tokenSize, after: 40 * kib},
		{inBody: 1, before: 4*kib - tokenSize, after: 40 * kib, chunked: true},
		{after: 100},
		{status: http.StatusForbidden, inBody: 1, before: 64*kib - tokenSize, after: 10 * kib},
		{status: http.StatusInternalServerError, inBody: 3, before: 20 * kib, chunked: true},
	}
)

func TestAnEchoedValueArrivesAsItsPlaceholder(t *testing.T) {
	test := func(t *testing.T, start startServer, options testnet.ServerOptions) {
		s := bindEchoing(t, start, options, dataplane.Spec{})
		s.with(t, clients.Readers, func(t *testing.T, reader clients.Reader) {
			requests := s.read(t, reader, usualEchoes...)
			// net/http gives a sound connection up if its own writer is 50 ms late.
			if reader.Name != "go-http1" {
				want(t, "the number of connections", connections(requests), 1)
			}
			want(t, "the number of resets", s.pod.Count(t, "connection_reset"), 0)
			want(t, "the TLS version", requests[0].TLS, options.TLS)
			if options.Cipher != "" {
				want(t, "the cipher", requests[0].Cipher, options.Cipher)
			}
		})
	}
	t.Run("nginx", func(t *testing.T) {
		eachCipher(t, func(t *testing.T, options testnet.ServerOptions) { test(t, testnet.StartNginx, options) })
	})
	parallel(t, "go/tls1.3", func(t *testing.T) { test(t, testnet.StartGo, testnet.ServerOptions{TLS: tls.VersionTLS13}) })
	parallel(t, "go/tls1.2", func(t *testing.T) {
		test(t, testnet.StartGo, testnet.ServerOptions{TLS: tls.VersionTLS12, Cipher: testnet.ChaCha20})
	})
}

func TestMaskOffShowsTheValue(t *testing.T) {
	echoes := slices.Clone(usualEchoes)
	for i := range echoes {
		echoes[i].unsearched = true
	}
	eachReader(t, clients.Readers, dataplane.Spec{Mask: secrets.MaskOff}, func(t *testing.T, s echoStory, reader clients.Reader) {
		s.read(t, reader, echoes...)
	})
}

func TestOnlyMaskAllSearchesAWholeBody(t *testing.T) {
	for name, mask := range map[string]secrets.Mask{"start": secrets.MaskStart, "all": secrets.MaskAll} {
		t.Run(name, func(t *testing.T) {
			unsearched := mask != secrets.MaskAll
			eachReader(t, curls, dataplane.Spec{Mask: mask}, func(t *testing.T, s echoStory, reader clients.Reader) {
				s.read(t, reader,
					echo{inBody: 1, before: 100 * kib, unsearched: unsearched},
					echo{inBody: 1, before: 1000 * kib, after: kib, chunked: true, unsearched: unsearched},
					echo{status: http.StatusBadRequest, inBody: 1, before: 200 * kib, unsearched: unsearched},
					refusal)
			})
		})
	}
}

func TestALargeDownloadIsIntactAndTheNextEchoIsMasked(t *testing.T) {
	const size = 16 << 20
	eachReader(t, curls, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
		requests := s.read(t, reader, echo{inBody: 1, after: size}, refusal, echo{after: size / 4, chunked: true}, refusal)
		want(t, "the number of connections", connections(requests), 1)
	})
}

func TestEveryQuoteInAResponseIsMasked(t *testing.T) {
	eachReader(t, curls, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
		s.read(t, reader, echo{status: http.StatusUnauthorized, inHeader: true, inBody: 10})
	})
}

// Go's server sends a repeated header as an index into HTTP/2's table, which is not masked anew.
func TestARepeatedHeaderStaysMasked(t *testing.T) {
	echoes := slices.Repeat([]echo{{inHeader: true, after: 2}}, 3)
	eachReader(t, curls, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
		output := testnet.Output(t, reader.Command(s.pod.Pod, "Bearer "+s.Placeholder, s.serveAll(echoes)...))
		s.wantSwapped(t, len(echoes))
		wantShown(t, output, reader.HTTP, s.Secret, echoes...)
	})
}

func TestALongValueIsMasked(t *testing.T) {
	eachReader(t, curls, dataplane.Spec{Value: dataplane.Token(1400)}, func(t *testing.T, s echoStory, reader clients.Reader) {
		s.read(t, reader, refusal, echo{inHeader: true}, echo{inBody: 1, before: kib})
	})
}

func TestAShorterValueComesBackAsThePlaceholdersStart(t *testing.T) {
	eachReader(t, curls, dataplane.Spec{MaxLength: 64}, func(t *testing.T, s echoStory, reader clients.Reader) {
		s.read(t, reader, refusal, echo{inHeader: true})
	})
}

func TestAnEchoIsMaskedOverIPv6(t *testing.T) {
	t.Parallel()
	start := func(t testing.TB, _ testnet.Host, options testnet.ServerOptions) *testnet.Server {
		return testnet.StartNginx(t, testnet.NewHost(t, testnet.IPv6), options)
	}
	s := bindEchoing(t, start, testnet.ServerOptions{}, dataplane.Spec{})
	s.pod.SetPath(t, testnet.Path{}) // so that the pod verifies each checksum
	s.with(t, curls, func(t *testing.T, reader clients.Reader) {
		want(t, "the client's address", s.read(t, reader, usualEchoes...)[0].Client.Addr(), s.pod.IPv6)
	})
}

func TestAnEchoIsMaskedInABodyThatEndsWithTheConnection(t *testing.T) {
	t.Parallel()
	s := bindEchoing(t, testnet.StartNginx, testnet.ServerOptions{Directives: "chunked_transfer_encoding off;"}, dataplane.Spec{})
	requests := s.read(t, curls[0], echo{status: http.StatusUnauthorized, inBody: 1, before: 30 * kib, chunked: true}, echo{inBody: 1, chunked: true})
	want(t, "the number of connections", connections(requests), 2)
}

func TestValuesOfSeveralSecretsAndPlacesAreMasked(t *testing.T) {
	eachReader(t, curls, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
		inQuery := dataplane.NewSecret(t, dataplane.Spec{Hosts: s.server.Name, In: "url"})
		s.pod.Bind(t, s.Secret, inQuery)
		url := s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.URL.RawQuery+" "+r.Header.Get("Authorization"), http.StatusNotFound)
		}))
		output := testnet.Output(t, reader.Command(s.pod.Pod, "Bearer "+s.Placeholder, url+"?key="+inQuery.Placeholder))
		want(t, "the query's swap", strings.HasSuffix(s.wantSwapped(t, 1)[0].URI, "?key="+inQuery.Value), true)
		want(t, "the output", strings.TrimSpace(output), "key="+inQuery.Placeholder+" Bearer "+s.Placeholder+"\n\n404")
	})
}

// The user's length decides where in a group of base64 the password starts.
func TestBasicCredentialsComeBackAsTheyWereSent(t *testing.T) {
	eachReader(t, curls, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
		for _, user := range []string{"al", "ann", "anne"} {
			encode := func(password string) string { return base64.StdEncoding.EncodeToString([]byte(user + ":" + password)) }
			encoded := &dataplane.Secret{Value: encode(s.Value), Placeholder: encode(s.Placeholder)}
			counted := s.pod.Count(t, "masked")
			output := testnet.Output(t, reader.Command(s.pod.Pod, "Basic "+encoded.Placeholder, s.serve(refusal)))
			want(t, "the credentials", s.server.Only(t).Header.Get("Authorization"), "Basic "+encoded.Value)
			wantShown(t, output, reader.HTTP, encoded, refusal)
			s.wantMasked(t, counted, refusal)
		}
	})
}

func TestThePasswordOfBasicCredentialsIsMaskedOnceDecoded(t *testing.T) {
	eachReader(t, curls, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
		url := s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			r.Header.Set("Authorization", "Password "+password)
			refusal.ServeHTTP(w, r)
		}))
		output := testnet.Output(t, reader.Command(s.pod.Pod, "Basic "+base64.StdEncoding.EncodeToString([]byte("anne:"+s.Placeholder)), url))
		want(t, "the credentials", basicCredentials(s.server.Only(t)), "anne:"+s.Value)
		wantShown(t, output, reader.HTTP, s.Secret, refusal)
	})
}

func TestANearMissPassesUntouched(t *testing.T) {
	echoes := []echo{
		{status: http.StatusUnauthorized, inHeader: true, inBody: 2, unsearched: true},
		{status: http.StatusUnauthorized, inBody: 1, flushAt: tokenSize - 1, chunked: true, unsearched: true},
		{inBody: 1, flushAt: tokenSize - 1, chunked: true, unsearched: true},
	}
	eachReader(t, curls, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
		miss := &dataplane.Secret{Value: s.Value[:tokenSize-1] + "-", Placeholder: s.Placeholder}
		var urls []string
		for _, e := range echoes {
			urls = append(urls, s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.Header.Set("Authorization", "Bearer "+miss.Value)
				e.ServeHTTP(w, r)
			})))
		}
		output := testnet.Output(t, reader.Command(s.pod.Pod, "Bearer "+s.Placeholder, urls...))
		s.wantSwapped(t, len(echoes))
		wantShown(t, output, reader.HTTP, miss, echoes...)
		s.wantMasked(t, 0)
	})
}

// Each of these has no body, whatever its head says, so the next response starts right after it.
func TestAnEchoIsMaskedAfterResponsesWithNoBody(t *testing.T) {
	eachReader(t, curls, dataplane.Spec{}, func(t *testing.T, s echoStory, reader clients.Reader) {
		var args []string
		var echoes []echo
		get := func(served, shown echo, flags ...string) {
			args = append(args, "--next", "-sS", curlVersions[reader.HTTP-1], "-w", clients.CurlTrailer, "-H", s.bearer(), s.serve(served))
			args, echoes = append(args, flags...), append(echoes, shown)
		}
		get(echo{inHeader: true, after: 100 * kib}, echo{inHeader: true}, "--head", "-o", "/dev/null")
		get(refusal, refusal)
		get(echo{after: 100, chunked: true}, echo{}, "--head", "-o", "/dev/null")
		get(refusal, refusal)
		get(echo{status: http.StatusNoContent, chunked: true}, echo{status: http.StatusNoContent})
		get(refusal, refusal)
		get(echo{status: http.StatusNotModified, after: 100 * kib, chunked: reader.HTTP == 2}, echo{status: http.StatusNotModified})
		get(refusal, refusal)
		// In HTTP/2 nginx sends no 100, and curl waits this long for it.
		get(refusal, refusal, "-H", "Expect: 100-continue", "--expect100-timeout", "0.3", "-d", "upload")
		get(refusal, refusal)

		output := s.pod.Run(t, "curl", args[1:]...)
		want(t, "the number of connections", connections(s.wantSwapped(t, len(echoes))), 1)
		wantShown(t, output, reader.HTTP, s.Secret, echoes...)
	})
}

func TestEchoesOnConcurrentStreamsAreMasked(t *testing.T) {
	echoes := slices.Repeat(usualEchoes[2:], 5)
	for name, start := range servers {
		parallel(t, name, func(t *testing.T) {
			s := bindEchoing(t, start, testnet.ServerOptions{}, dataplane.Spec{})
			transport, together := s.pod.Transport(t, true), answerWhenAllWait(int32(len(echoes)))
			testnet.Must(t, clients.Show(io.Discard, transport, "Bearer "+s.Placeholder, s.serve(echo{})))

			outputs, errs := make([]strings.Builder, len(echoes)), make([]error, len(echoes))
			var running sync.WaitGroup
			for i, e := range echoes {
				url := s.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					together(w, r)
					e.ServeHTTP(w, r)
				}))
				running.Go(func() { errs[i] = clients.Show(&outputs[i], transport, "Bearer "+s.Placeholder, url) })
			}
			running.Wait()
			testnet.Must(t, errors.Join(errs...))

			want(t, "the number of connections", connections(s.wantSwapped(t, 1+len(echoes))), 1)
			for i, e := range echoes {
				wantShown(t, outputs[i].String(), 2, s.Secret, e)
			}
			s.wantMasked(t, 0, echoes...)
		})
	}
}

func TestAnEchoIsMaskedInAResumedSession(t *testing.T) {
	eachCipher(t, func(t *testing.T, options testnet.ServerOptions) {
		options.Directives = "ssl_session_cache shared:sessions:1m; keepalive_requests 1;"
		s := bindEchoing(t, testnet.StartNginx, options, dataplane.Spec{})
		want(t, "the resumption", s.read(t, curls[0], refusal, refusal)[1].Resumed, true)
	})
}

func TestAnEchoIsMaskedAfterTheServersKeyUpdate(t *testing.T) {
	t.Parallel()
	start := func(t testing.TB, host testnet.Host, options testnet.ServerOptions) *testnet.Server {
		return testnet.StartKeyUpdating(t, host, options.Handler)
	}
	s := bindEchoing(t, start, testnet.ServerOptions{}, dataplane.Spec{})
	readers := slices.DeleteFunc(slices.Clone(clients.Readers), func(reader clients.Reader) bool { return reader.HTTP != 1 })
	s.with(t, readers, func(t *testing.T, reader clients.Reader) { s.read(t, reader, refusal) })
}

// gzipping compresses a response for a client that accepts it.
func gzipping(e echo) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			e.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(e.status)
		compressor := gzip.NewWriter(w)
		_, _ = io.WriteString(compressor, e.body(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
		_ = compressor.Close()
	}
}

func TestAnErrorFromAServerThatCompressesIsMasked(t *testing.T) {
	for name, start := range servers {
		for maskName, mask := range map[string]secrets.Mask{"start": secrets.MaskStart, "off": secrets.MaskOff} {
			parallel(t, name+"/"+maskName, func(t *testing.T) {
				// Of the errors, nginx compresses only 403 and 404.
				e := echo{status: http.StatusForbidden, inBody: 1, before: kib, unsearched: mask == secrets.MaskOff}
				handler := map[string]http.Handler{"go": gzipping(e), "nginx": e}[name]
				s := bindEchoing(t, start, testnet.ServerOptions{Directives: "gzip on; gzip_types *;"}, dataplane.Spec{Mask: mask})
				s.with(t, clients.Readers, func(t *testing.T, reader clients.Reader) {
					output := testnet.Output(t, reader.Command(s.pod.Pod, "Bearer "+s.Placeholder, s.serve(handler), s.serve(handler)))
					for _, request := range s.wantSwapped(t, 2) {
						want(t, "asking for gzip", strings.Contains(request.Header.Get("Accept-Encoding"), "gzip"), mask == secrets.MaskOff)
					}
					wantShown(t, output, reader.HTTP, s.Secret, e, e)
				})
			})
		}
	}
}
