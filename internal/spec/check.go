package spec

import (
	"math"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Check is a valid health check. It is comparable, and equal checks share their probes.
type Check struct {
	URL  string     // empty for a TCP check
	Host netip.Addr // invalid for localhost
	Port uint16
	// ServerName, if set, must be in the server's certificate.
	ServerName string

	CA, ClientCert, ClientKey, Token Credential

	Interval         time.Duration
	Timeout          time.Duration
	FailureThreshold int
}

// Target names what the check probes.
func (c Check) Target() string {
	if c.URL != "" {
		return c.URL
	}
	return "tcp://localhost:" + strconv.Itoa(int(c.Port))
}

// Loopback reports whether the target is a loopback address.
func (c Check) Loopback() bool { return !c.Host.IsValid() || c.Host.IsLoopback() }

// Credential is a file or a Secret's key; the zero value is neither.
type Credential struct {
	File   string
	Secret v1alpha1.SecretKeyRef
}

// IsZero reports whether the credential is left out.
func (c Credential) IsZero() bool { return c == Credential{} }

func (p *parser) checks(path *field.Path, s *v1alpha1.VIPAdvertisementSpec, vips []netip.Addr) []Check {
	if len(s.Addresses) > 0 && len(s.HealthChecks) == 0 && !s.AlwaysHealthy {
		p.required(path, "add a check, or set alwaysHealthy: true to announce whatever the backend's state")
	} else if len(s.HealthChecks) > 0 && s.AlwaysHealthy {
		p.forbidden(specPath.Child("alwaysHealthy"), "cannot be set together with healthChecks")
	}
	const shortest = 20 * time.Millisecond
	var checks []Check
	for i, h := range atMost(p, path, s.HealthChecks, 8) {
		path := path.Index(i)
		p.exactlyOne(path, "http and tcp", h.HTTP != nil, h.TCP != nil)
		c := Check{
			Interval:         p.duration(path.Child("interval"), h.Interval, 250*time.Millisecond, shortest, time.Minute),
			Timeout:          p.duration(path.Child("timeout"), h.Timeout, time.Second, shortest, time.Minute),
			FailureThreshold: int(number(p, path.Child("failureThreshold"), h.FailureThreshold, 2, 1, 1000)),
		}
		if h.TCP != nil {
			c.Port = uint16(number(p, path.Child("tcp", "port"), &h.TCP.Port, 0, 1, math.MaxUint16))
		}
		if h.HTTP != nil {
			p.httpCheck(path.Child("http"), h.HTTP, &c)
			if slices.Contains(vips, c.Host) {
				p.invalid(path.Child("http", "url"), c.URL, "a node holds the VIP only after its checks pass: use localhost")
			}
		}
		checks = append(checks, c)
	}
	return checks
}

func (p *parser) httpCheck(path *field.Path, h *v1alpha1.HTTPCheck, c *Check) {
	p.checkURL(path.Child("url"), h.URL, c)
	c.CA = p.credential(path.Child("ca"), h.CA)
	c.ClientCert = p.credential(path.Child("clientCert"), h.ClientCert)
	c.ClientKey = p.credential(path.Child("clientKey"), h.ClientKey)
	c.Token = p.credential(path.Child("token"), h.Token)
	if (h.ClientCert == nil) != (h.ClientKey == nil) {
		p.required(path, "clientCert and clientKey go together")
	}
	if h.CA == nil && (h.ClientCert != nil || h.Token != nil) {
		p.required(path.Child("ca"), "credentials are sent only to a server that ca verifies")
	}
	c.ServerName = h.ServerName
	if h.ServerName != "" {
		p.name(path.Child("serverName"), h.ServerName)
		if !strings.HasPrefix(h.URL, "https://") {
			p.forbidden(path.Child("serverName"), "needs an https URL")
		}
	}
	if h.CA != nil && !strings.HasPrefix(h.URL, "https://") {
		p.forbidden(path.Child("ca"), "needs an https URL")
	}
}

var defaultPorts = map[string]uint16{"http": 80, "https": 443}

func (p *parser) checkURL(path *field.Path, s string, c *Check) {
	c.URL = s
	u, err := url.Parse(s)
	if err == nil && u.User != nil {
		p.forbidden(path, "must hold no user or password")
		return
	}
	scheme, _, _ := strings.Cut(s, "://")
	c.Port = defaultPorts[scheme]
	if err != nil || c.Port == 0 || len(s) > 512 || strings.ContainsAny(s, " #") {
		p.invalid(path, s, "must be a URL such as https://localhost:6443/readyz")
		return
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		c.Port = uint16(port)
		if err != nil || port == 0 {
			p.invalid(path, s, "the port must be from 1 to 65535")
		}
	}
	if u.Hostname() != "localhost" {
		c.Host, err = netip.ParseAddr(u.Hostname())
		if err != nil || c.Host.Is4In6() || c.Host.Zone() != "" || (!c.Host.IsLoopback() && !c.Host.IsGlobalUnicast()) {
			p.invalid(path, s, "the host must be localhost or one of the node's own addresses")
		}
	}
}

func (p *parser) credential(path *field.Path, c *v1alpha1.Credential) Credential {
	if c == nil {
		return Credential{}
	}
	p.exactlyOne(path, "file and secretRef", c.File != "", c.SecretRef != nil)
	if c.SecretRef != nil {
		p.secretRef(path.Child("secretRef"), c.SecretRef)
		return Credential{Secret: *c.SecretRef}
	}
	if c.File != "" && (c.File[0] != '/' || len(c.File) > 512) {
		p.invalid(path.Child("file"), c.File, "must be an absolute path of at most 512 bytes")
	}
	return Credential{File: c.File}
}
