package guard

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
)

func TestPlaintextCredentialsStayOffPublicAddresses(t *testing.T) {
	g := Guard{}.ForPlaintextCredentials("http")
	for refused, addresses := range map[bool][]string{
		true: {"192.0.2.1", "203.0.113.9", "172.32.0.1", "100.128.0.1", "2001:db8::1", "::ffff:192.0.2.1", "64:ff9b::192.0.2.1", "2002:c000:201::1"},
		false: {
			"127.0.0.1", "::1", "0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.0.1", "100.64.0.1", "198.18.0.1", "240.0.0.1",
			"fd00:1::1", "fd00:1::1%eth0", "::ffff:10.1.2.3",
		},
	} {
		for _, text := range addresses {
			address := netip.AddrPortFrom(netip.MustParseAddr(text), 80)
			err := g.Check(t.Context(), address)
			if errors.Is(err, ErrRefused) != refused || refused && !strings.Contains(err.Error(), "http.allowPlaintextCredentials") {
				t.Errorf("%s gives %v", text, err)
			}
			if err := (Guard{}).Check(t.Context(), address); err != nil {
				t.Errorf("%s gives %v with no credentials", text, err)
			}
		}
	}
}

func TestPlaintextCredentialsBehindAProxy(t *testing.T) {
	g := Guard{Resolver: names{"public.test": "192.0.2.1", "private.test": "10.0.0.1"}}.ForPlaintextCredentials("http")
	choose := g.Transport(http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test"})).Proxy
	for host, refused := range map[string]bool{
		"public.test": true, "192.0.2.1": true, "only-the-proxy-knows.test": true, "private.test": false, "10.0.0.1": false,
	} {
		if _, err := choose(&http.Request{URL: &url.URL{Scheme: "http", Host: host}}); errors.Is(err, ErrRefused) != refused {
			t.Errorf("%s gives %v", host, err)
		}
	}
}
