package secretfile

import (
	"strings"
	"testing"
)

func fromEnvFile(text string) (string, error) {
	l := &Loader{}
	if err := l.parseEnv(".env", []byte(text)); err != nil {
		return "", inFile(".env", err)
	}
	if err := l.AddFlag("KEY@api.example.com", PolicyText{}); err != nil {
		return "", err
	}
	return string(l.Secrets[0].Value.Reveal()), nil
}

func TestEnvFileForms(t *testing.T) {
	t.Setenv("KEY", "the file comes first")
	for text, want := range map[string]string{
		"KEY=" + value: value,
		"\ufeff# keys\r\n\r\nexport KEY = " + value + "  \r\n": value,
		`KEY="` + value + `" # live`:                           value,
		"KEY=" + value + " # live":                             value,
		"PEM='a\nKEY=inside-another\n'\nKEY=" + value:          value,
		"URL=${HOST}/x\nKEY=" + value:                          value,
		`KEY='$pa\ss #word '`:                                  `$pa\ss #word `,
		"KEY='no-break\u00a0space'":                            "no-break\u00a0space",
		"KEY=pass#word==":                                      "pass#word==",
	} {
		if got, err := fromEnvFile(text); got != want || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestEnvFileFaults(t *testing.T) {
	for text, want := range map[string]string{
		"A='1\n2'\n" + value:                   ".env:3: this is not of the form NAME=VALUE",
		"KEY=" + value + "$HOME":               ".env:1: the value has a $",
		`KEY="` + value + `\n"`:                ".env:1: the value has a $",
		`KEY="` + value:                        ".env:1: the quote is not closed",
		`KEY='` + value + `'x`:                 ".env:1: there is text after the closing quote",
		"KEY=" + value + " #more":              ".env:1: a # would cut",
		"KEY=" + value + "\nKEY=another-value": ".env:2: the variable is set twice",
		"OTHER=" + value:                       "set neither in an env file nor",
		"A=1\nkey=" + value:                    ".env:2: the variable's name has another letter case",
		"A=1\nKEY=":                            ".env:2: the value has 0 bytes",
		"KEY=\"" + value + "\u00a0\"":          ".env:1: the value has an invisible character",
		"A=\"open\nKEY=" + value + "\nB=\"b\"": ".env:1: the quote is not closed",
	} {
		_, err := fromEnvFile(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), value) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestFlagThatHoldsAValueIsNotRepeated(t *testing.T) {
	for _, value := range []string{value, "DEADBEEF0123456789ABCDEF", "QWERTYUIOPASDFGHJKLZ"} {
		for _, flag := range []string{value, "KEY=" + value + "@api.example.com", value + "@api.example.com"} {
			if err := new(Loader).AddFlag(flag, PolicyText{}); err == nil || strings.Contains(err.Error(), value) {
				t.Errorf("%s: got %v", flag, err)
			}
		}
	}
}

func FuzzEnvFile(f *testing.F) {
	f.Add("A=1\nexport KEY=\"" + value + "\" # x\n")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := fromEnvFile(text)
		if decoded, _ := decodeText([]byte(text)); err == nil && !strings.Contains(decoded, got) {
			t.Fatalf("%q was read as %q", text, got)
		}
	})
}
