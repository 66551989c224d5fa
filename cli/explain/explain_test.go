package explain

import (
	"strings"
	"testing"
	"time"

	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
)

func factsOf(bindings ...maps.Binding) Facts {
	f := Facts{Pod: &maps.PodInfo{Name: "shop", Bindings: bindings}, Attached: true}
	for _, b := range bindings {
		hosts, _ := secrets.ParseHosts(b.Secret + ".example.com")
		f.Secrets = append(f.Secrets, maps.SecretInfo{Name: b.Secret, Hosts: hosts})
	}
	return f
}

func printed(t *testing.T, f Facts) string {
	var text strings.Builder
	if err := Explain(f).Print(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestThePodIsSwappingOnlyIfEverySecretIs(t *testing.T) {
	now := time.Now()
	good, unused := maps.Binding{Secret: "good", LastSwap: now}, maps.Binding{Secret: "unused"}
	refused := maps.Binding{Secret: "refused", Refusal: &maps.Sighting{What: "in_url", First: now, Last: now}}
	onlyGood := factsOf(good, refused)
	onlyGood.Asked = func(secret string) bool { return secret == "good" }
	for start, facts := range map[string]Facts{
		"Pod shop is swapping.\n\ngood: swapped":                                                     onlyGood,
		"Pod shop is not swapping.\n\nrefused: not swapped":                                          factsOf(refused),
		"Pod shop is not swapping every secret.\n\nrefused: not swapped":                             factsOf(good, unused, refused),
		"Pod shop has a secret with no recent swap, and none that is known to fail.\n\nunused: no e": factsOf(good, unused),
		"Pod shop is not swapping.\n\nCause: The secret is not bound":                                factsOf(),
	} {
		report, isSwapping := Explain(facts), strings.Contains(start, "is swapping")
		if text := printed(t, facts); !strings.HasPrefix(text, start) || report.Swapping != isSwapping || report.Steps[len(report.Steps)-1].OK != isSwapping {
			t.Errorf("want the start %q, got %+v:\n%s", start, report, text)
		}
	}
}

func TestLibrariesThatNeedSomethingAreNamed(t *testing.T) {
	facts := factsOf(maps.Binding{Secret: "api"})
	facts.Pod.Sightings = []maps.Sighting{{What: "no_key", Host: "api.example.com", Last: time.Now()}}
	facts.Probes = []probes.Probe{{Path: "/app", Stacks: []probes.Stack{
		{Name: "NSS", Note: "use another build"}, {Name: "Java", Supported: true, Note: "it needs the agent"},
	}}}
	if text := printed(t, facts); !strings.Contains(text, "NSS in /app is not supported: use another build; Java in /app: it needs the agent") {
		t.Errorf("got:\n%s", text)
	}
}
