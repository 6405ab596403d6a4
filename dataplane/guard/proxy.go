package guard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/idna"
)

const (
	// lookUpLimit is short because many a network that has a proxy answers no query for an outside name.
	lookUpLimit = 2 * time.Second
	passLife    = 30 * time.Second
)

// numeric matches the likes of 2852039166 and 0xa9.254.43518, which C libraries read as IPv4 addresses.
var numeric = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)

// ProxyFunc chooses a request's proxy, as http.ProxyFromEnvironment does.
type ProxyFunc = func(*http.Request) (*url.URL, error)

// Transport returns one that opens only what the guard allows, whether directly or through a proxy.
func (g Guard) Transport(choose ProxyFunc) *http.Transport {
	// passed holds until when each host needs no new look-up. Hosts come from definitions, so they are few.
	var passed sync.Map
	return &http.Transport{DialContext: g.Dial, Proxy: func(r *http.Request) (*url.URL, error) {
		proxy, err := choose(r)
		if err != nil {
			// The error would quote the variable, which may hold a password.
			return nil, errors.New("the worker's HTTP_PROXY or HTTPS_PROXY is not a URL")
		}
		origin := r.URL.Scheme + "://" + r.URL.Host
		held, _ := passed.Load(origin)
		if until, _ := held.(time.Time); proxy == nil || time.Now().Before(until) {
			return proxy, nil
		}
		if err := g.CheckProxied(r.Context(), r.URL); err != nil {
			return nil, err
		}
		passed.Store(origin, time.Now().Add(passLife))
		return proxy, nil
	}}
}

// CheckProxied judges a target that a proxy will dial, by what the worker can learn of it. A name that only the proxy resolves passes,
// unless credentials would go there unencrypted.
func (g Guard) CheckProxied(ctx context.Context, target *url.URL) error {
	host, port := nameOf(target), portOf(target)
	if ascii, err := idna.Lookup.ToASCII(host); err == nil {
		host = ascii // As net/http sends it.
	}
	switch _, err := netip.ParseAddr(host); {
	case err != nil && numeric.MatchString(host):
		return fmt.Errorf("%w: write an IPv4 address as four decimal numbers", ErrRefused)
	case !g.AllowLinkLocal && slices.Contains(metadataNames, host):
		return errLinkLocal
	case slices.Contains(g.etcdHosts(port), host):
		return errEtcd
	}
	brief, cancel := context.WithTimeout(ctx, lookUpLimit)
	defer cancel()
	addresses, _ := g.lookUp(brief, host) // The proxy may know it.
	if len(addresses) == 0 && g.plaintextOwner != "" {
		return g.plaintextError("it is behind a proxy and may be public")
	}
	for _, ip := range addresses {
		if err := g.Check(ctx, netip.AddrPortFrom(ip, port)); err != nil {
			return err
		}
	}
	return ctx.Err()
}
