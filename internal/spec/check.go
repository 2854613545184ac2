package spec

import (
	"iter"
	"math"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Check is a valid health check. It is comparable, and equal checks share their probes.
type Check struct {
	URL  string     // empty for a TCP or gRPC check
	Host netip.Addr // invalid for localhost
	Port uint16
	// ServerName, if set, must be in the server's certificate.
	ServerName string
	GRPC       GRPC
	Headers    Headers

	CA, ClientCert, ClientKey, Token Credential

	Interval         time.Duration
	Timeout          time.Duration
	FailureThreshold int
}

// GRPC is the part of a Check that only a gRPC check has. It is zero for any other.
type GRPC struct {
	Enabled, TLS bool
	Service      string
}

// Headers has a line "NAME:VALUE" for each header, so that a Check stays comparable.
type Headers string

// All yields each header's name and value.
func (h Headers) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for line := range strings.Lines(string(h)) {
			name, value, _ := strings.Cut(line, ":")
			if !yield(name, strings.TrimSpace(value)) {
				return
			}
		}
	}
}

// Target names what the check probes.
func (c Check) Target() string {
	port := strconv.Itoa(int(c.Port))
	switch {
	case c.GRPC.Enabled:
		return strings.TrimSuffix("grpc://localhost:"+port+"/"+c.GRPC.Service, "/")
	case c.URL == "":
		return "tcp://localhost:" + port
	}
	return c.URL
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
		p.exactlyOne(path, "http, tcp and grpc", h.HTTP != nil, h.TCP != nil, h.GRPC != nil)
		c := Check{
			Interval:         p.duration(path.Child("interval"), h.Interval, 250*time.Millisecond, shortest, time.Minute),
			Timeout:          p.duration(path.Child("timeout"), h.Timeout, time.Second, shortest, time.Minute),
			FailureThreshold: int(number(p, path.Child("failureThreshold"), h.FailureThreshold, 2, 1, 1000)),
		}
		if h.TCP != nil {
			c.Port = uint16(number(p, path.Child("tcp", "port"), &h.TCP.Port, 0, 1, math.MaxUint16))
		}
		if h.GRPC != nil {
			p.grpcCheck(path.Child("grpc"), h.GRPC, &c)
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
	p.request(path, h, c)
	if h.ServerName != "" && !strings.HasPrefix(h.URL, "https://") {
		p.forbidden(path.Child("serverName"), "needs an https URL")
	}
	if h.CA != nil && !strings.HasPrefix(h.URL, "https://") {
		p.forbidden(path.Child("ca"), "needs an https URL")
	}
}

func (p *parser) grpcCheck(path *field.Path, g *v1alpha1.GRPCCheck, c *Check) {
	c.Port = uint16(number(p, path.Child("port"), &g.Port, 0, 1, math.MaxUint16))
	c.GRPC = GRPC{Enabled: true, TLS: g.TLS, Service: g.Service}
	if len(g.Service) > 253 || !printable.MatchString(g.Service) {
		p.invalid(path.Child("service"), g.Service, "must be up to 253 printable ASCII characters")
	}
	p.request(path, &v1alpha1.HTTPCheck{ServerName: g.ServerName, CA: g.CA, ClientCert: g.ClientCert, ClientKey: g.ClientKey, Headers: g.Headers}, c)
	if !g.TLS && (g.CA != nil || g.ServerName != "") {
		p.required(path.Child("tls"), "must be true for ca or serverName")
	}
}

// request parses the fields that HTTP and gRPC checks have in common.
func (p *parser) request(path *field.Path, h *v1alpha1.HTTPCheck, c *Check) {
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
	}
	c.Headers = p.headers(path.Child("headers"), h.Headers)
}

var (
	headerName     = regexp.MustCompile(`^[-_.A-Za-z0-9]{1,64}$`)
	printable      = regexp.MustCompile(`^[ -~]*$`)
	framingHeaders = []string{"connection", "content-length", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
)

func (p *parser) headers(path *field.Path, list []v1alpha1.Header) (headers Headers) {
	for i, h := range atMost(p, path, list, 16) {
		switch {
		case !headerName.MatchString(h.Name):
			p.invalid(path.Index(i).Child("name"), h.Name, "must be up to 64 letters, digits, '-', '_' and '.'")
		case slices.Contains(framingHeaders, strings.ToLower(h.Name)):
			p.invalid(path.Index(i).Child("name"), h.Name, "frames the request, and cannot be set")
		case h.Value == "" || len(h.Value) > 1024 || !printable.MatchString(h.Value):
			p.invalid(path.Index(i).Child("value"), field.OmitValueType{}, "must be from 1 to 1024 printable ASCII characters")
		default:
			headers += Headers(h.Name + ":" + h.Value + "\n")
		}
	}
	return headers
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
