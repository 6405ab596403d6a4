package guard

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"testing"
)

// These tests judge addresses. The only ones dialled are of listeners that they open.

// names stands in for DNS. A name with no address is one whose look-up fails.
type names map[string]string

func (n names) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if address := n[host]; address != "" {
		return []netip.Addr{netip.MustParseAddr(address)}, nil
	}
	_, known := n[host]
	return nil, &net.DNSError{Name: host, IsNotFound: !known}
}

func TestLinkLocalAndMetadataAddresses(t *testing.T) {
	for refused, addresses := range map[bool][]string{
		true: {
			"169.254.169.254", "169.254.170.2", "fe80::1", "fe80::1%eth0", "fd00:ec2::254", "fd00:ec2::23%eth0", "fd20:ce::254",
			"100.100.100.200", "168.63.129.16", "192.0.0.192", "::ffff:169.254.169.254", "::169.254.169.254", "::ffff:0:a9fe:a9fe",
			"64:ff9b::a9fe:a9fe", "64:ff9b::100.100.100.200", "64:ff9b:1::a9fe:a9fe", "64:ff9b:1:a9fe:a9:fe00::", "2002:a9fe:a9fe::1",
		},
		false: {"127.0.0.1", "::1", "10.0.0.1", "169.253.255.255", "100.100.100.201", "2001:db8::a9fe:a9fe", "fd00:1::254", "64:ff9b::192.0.2.1"},
	} {
		for _, text := range addresses {
			address := netip.AddrPortFrom(netip.MustParseAddr(text), 80)
			if err := (Guard{}).Check(t.Context(), address); errors.Is(err, ErrRefused) != refused {
				t.Errorf("%s gives %v", text, err)
			}
			if err := (Guard{AllowLinkLocal: true}).Check(t.Context(), address); err != nil {
				t.Errorf("%s gives %v where it is allowed", text, err)
			}
		}
	}
}

func TestEtcdIsAlwaysRefused(t *testing.T) {
	g := Guard{
		AllowLinkLocal: true, Resolver: names{"etcd.test": "192.0.2.7", "flaky.test": ""},
		Etcd: []string{"http://127.0.0.1:2379", "https://ETCD.test:2381", "192.0.2.8:2382", "http://flaky.test:2383", "http://gone.test:2384"},
	}
	for address, refused := range map[string]bool{
		"127.0.0.1:2379": true, "127.0.0.2:2379": true, "0.0.0.0:2379": true, "[::1]:2379": true, "[::ffff:127.0.0.1]:2379": true,
		"192.0.2.7:2381": true, "[64:ff9b::192.0.2.7]:2381": true, "192.0.2.8:2382": true, "192.0.2.9:2383": true,
		"127.0.0.1:8080": false, "192.0.2.7:443": false, "192.0.2.9:2381": false, "192.0.2.9:2379": false, "192.0.2.9:2384": false,
	} {
		if err := g.Check(t.Context(), netip.MustParseAddrPort(address)); errors.Is(err, ErrRefused) != refused {
			t.Errorf("%s gives %v", address, err)
		}
	}
}

func TestDialJudgesWhatItConnectsTo(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	address := listener.Addr().String()
	if _, err := (Guard{Etcd: []string{"http://" + address}}).Dial(t.Context(), "tcp", address); !errors.Is(err, ErrRefused) {
		t.Errorf("a stand-in for etcd gives %v", err)
	}
	conn, err := Guard{}.Dial(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

func TestWhatLiesBehindAProxy(t *testing.T) {
	g := Guard{Etcd: []string{"http://etcd.test:2379"}, Resolver: names{"alias.test": "169.254.169.254", "cases.test": "192.0.2.1"}}
	choose := g.Transport(http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test"})).Proxy
	for host, refused := range map[string]bool{
		"169.254.169.254": true, "[fd00:ec2::254]": true, "alias.test": true, "Metadata.Google.Internal.": true, "etcd.test:2379": true,
		"2852039166": true, "0xa9fea9fe": true, "0251.0376.0251.0376": true, "１６９.254.169.254": true,
		"cases.test": false, "only-the-proxy-knows.test": false, "192.0.2.1": false, "etcd.test": false,
	} {
		for range 2 {
			if _, err := choose(&http.Request{URL: &url.URL{Scheme: "http", Host: host}}); errors.Is(err, ErrRefused) != refused {
				t.Errorf("%s gives %v", host, err)
			}
		}
	}
}
