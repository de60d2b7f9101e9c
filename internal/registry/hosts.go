package registry

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Check refuses a list that holds something other than hosts.
func (o Options) Check() error {
	for _, text := range slices.Concat(o.Insecure, o.Allowed) {
		if parseHost(text).Host == "" {
			return fmt.Errorf("%q is not a host; write its name or address, and perhaps its port, as in registry:5000", text)
		}
	}
	return nil
}

// parseHost reads HOST[:PORT], also as a browser shows it. The result is empty for anything else.
func parseHost(text string) *url.URL {
	text = strings.ToLower(strings.TrimSpace(text))
	if _, rest, ok := strings.Cut(text, "://"); ok {
		text = rest
	}
	text = strings.TrimSuffix(text, "/")
	if address, err := netip.ParseAddr(text); err == nil && address.Is6() {
		text = "[" + text + "]"
	}
	u, err := url.Parse("//" + text)
	if err != nil || u.Host != text || strings.Contains(text, "*") {
		return new(url.URL)
	}
	return u
}

func hostname(host string) string { return parseHost(host).Hostname() }

func isListed(list []string, host string) bool {
	u := parseHost(host)
	return u.Host != "" && slices.ContainsFunc(list, func(text string) bool {
		listed := parseHost(text)
		return listed.Hostname() == u.Hostname() && (listed.Port() == "" || listed.Port() == u.Port())
	})
}

func isLocalName(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost")
}

// mayBePlain reports whether a host may be reached without TLS.
func (c *Client) mayBePlain(host string) bool {
	address, _ := netip.ParseAddr(hostname(host)) // a name gives the zero address
	return address.IsLoopback() || isLocalName(hostname(host)) || isListed(c.Insecure, host)
}

// A registry could use its clients to reach into their own network. So the library refuses a token server or a
// redirect at a private address, and has no setting to allow one. A host that the user has named is therefore
// shown to it under an alias, which is turned back before anything is sent.

var (
	realmURL   = regexp.MustCompile(`(?i)\brealm="?https?://[^/?"\s,]+`)
	notInAlias = regexp.MustCompile(`[^a-z0-9.]`)
)

func (s *server) alias(header http.Header) {
	if location := header.Get("Location"); location != "" {
		header.Set("Location", s.aliasOf(location))
	}
	challenges := header.Values("WWW-Authenticate")
	for i, challenge := range challenges {
		challenges[i] = realmURL.ReplaceAllStringFunc(challenge, func(realm string) string {
			start := strings.Index(strings.ToLower(realm), "http")
			return realm[:start] + s.aliasOf(realm[start:])
		})
	}
}

func (s *server) aliasOf(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Scheme == "" || !isListed(slices.Concat(s.Insecure, s.Allowed), u.Host) {
		return address
	}
	// The library must know the registry itself, to send it the credentials.
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	if strings.TrimSuffix(u.Host, defaultPort) == strings.TrimSuffix(s.host, defaultPort) {
		return address
	}
	real := &url.URL{Scheme: u.Scheme, Host: u.Host}
	u.Host = notInAlias.ReplaceAllString(strings.ToLower(u.Host), "-") + "." + u.Scheme + ".invalid"
	u.Scheme = "https"
	s.aliases.LoadOrStore(u.Host, real)
	return u.String()
}

func (s *server) unalias(request *http.Request) {
	if real, ok := s.aliases.Load(request.URL.Host); ok {
		request.URL.Scheme = real.(*url.URL).Scheme
		request.URL.Host = real.(*url.URL).Host
		request.Host = request.URL.Host
		request.Header.Del("Referer")
	}
}

func refuseAddress(host string) error {
	return needs("Allowed", host, "the registry points to %s, a private address, for its tokens or its data; "+
		"if that is as it should be, allow that host", host)
}

// numericHost matches an IPv4 address in any spelling that a resolver takes.
var numericHost = regexp.MustCompile(`(?i)(^|\.)(\d+|0x[0-9a-f]*)\.?$`)

// checkRedirect is the library's rule, for the requests that we make ourselves.
func checkRedirect(request *http.Request, via []*http.Request) error {
	host := request.URL.Hostname()
	address, err := netip.ParseAddr(host)
	isPrivate := err == nil && (address.Unmap().IsPrivate() || !address.IsGlobalUnicast()) || err != nil && numericHost.MatchString(host)
	if isPrivate && host != via[0].URL.Hostname() {
		return refuseAddress(host)
	}
	return nil
}

// limitRedirects refuses an endless chain, which the library would follow for ever.
func limitRedirects(request *http.Request) error {
	for range 10 {
		if request.Response == nil {
			return nil
		}
		request = request.Response.Request
	}
	return errors.New("stopped after 10 redirects")
}
