package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// maxReply bounds the headers, and the part of a body, that a probe reads.
const maxReply = 64 << 10

type (
	dialFunc       func(context.Context) (net.Conn, error)
	credentialFunc func(spec.Credential) (string, error)
)

// prober makes single probes, and keeps a connection open between them.
type prober struct {
	check      spec.Check
	dial       dialFunc
	credential credentialFunc
	transport  *http.Transport
	holding    atomic.Bool // a TCP check has a connection open
	alive      context.Context
	stop       context.CancelFunc
}

// newProber returns a prober that calls closed whenever the backend closes a connection.
func newProber(check spec.Check, dial dialFunc, credential credentialFunc, closed func()) *prober {
	p := &prober{check: check, credential: credential}
	p.alive, p.stop = context.WithCancel(context.Background())
	p.dial = func(ctx context.Context) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, check.Timeout+lateLimit) // the transport lets a dial outlive its request
		defer cancel()
		conn, err := dial(ctx)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, closed}, nil
	}
	p.transport = &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return p.dial(ctx) },
		DialTLSContext:         p.dialTLS,
		DisableCompression:     true,
		MaxConnsPerHost:        maxInFlight,
		MaxResponseHeaderBytes: maxReply,
		ReadBufferSize:         1024,
		WriteBufferSize:        512,
	}
	if check.GRPC.Enabled {
		p.speakHTTP2()
	}
	return p
}

func (p *prober) close() {
	p.stop()
	p.transport.CloseIdleConnections()
}

func (p *prober) probe(ctx context.Context) decide.CheckResult {
	probe := p.probeHTTP
	if p.check.GRPC.Enabled {
		probe = p.probeGRPC
	} else if p.check.URL == "" {
		probe = p.probeTCP
	}
	err := probe(ctx)
	if f, ok := errors.AsType[*failure](err); ok {
		return f.CheckResult
	}
	var netErr net.Error
	var opErr *net.OpError
	switch {
	case err == nil:
		return decide.CheckResult{}
	case errors.Is(err, syscall.ECONNREFUSED):
		return decide.CheckResult{Health: vip.Refused, Why: reason.Because(reason.BackendRefused, "connection refused")}
	case errors.Is(err, syscall.ENETUNREACH), errors.Is(err, syscall.EHOSTUNREACH):
		return decide.CheckResult{Health: vip.Silent, Why: reason.Because(reason.BackendError, "no route to the target")}
	case errors.As(err, &netErr) && netErr.Timeout():
		return decide.CheckResult{Health: vip.Silent, Why: reason.Because(reason.BackendTimeout, "no answer in time")}
	case errors.As(err, &opErr) && opErr.Op == "remote error":
		return decide.CheckResult{Health: vip.Unready, Why: reason.Because(reason.CheckTLSError, "the server refused the handshake: %v", opErr.Err)}
	case opErr != nil:
		err = opErr.Err // without the ephemeral port, which would change status at every probe
	}
	return decide.CheckResult{Health: vip.Silent, Why: reason.Because(reason.BackendError, "%.200v", err)}
}

// failure is an error that already has its verdict.
type failure struct{ decide.CheckResult }

func (f *failure) Error() string { return f.Message }

func unready(name v1alpha1.Reason, format string, args ...any) error {
	return &failure{decide.CheckResult{Health: vip.Unready, Why: reason.Because(name, format, args...)}}
}

func (p *prober) probeTCP(ctx context.Context) error {
	conn, err := p.dial(ctx)
	if err != nil {
		return err
	}
	if !p.holding.CompareAndSwap(false, true) {
		return conn.Close()
	}
	go func() {
		defer p.holding.Store(false)
		defer conn.Close()
		defer context.AfterFunc(p.alive, func() { conn.Close() })()
		_, _ = io.CopyN(io.Discard, conn, maxReply) // only its end matters
	}()
	return nil
}

// failedPart finds the culprits in a Kubernetes /readyz reply.
var failedPart = regexp.MustCompile(`\[-\]([\w/.-]{1,64}) failed`)

// send adds the check's headers and token to a request.
func (p *prober) send(req *http.Request) (*http.Response, error) {
	for name, value := range p.check.Headers.All() {
		req.Header.Add(name, value)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	req.Header.Set("User-Agent", cmp.Or(req.Header.Get("User-Agent"), "anyvip"))
	if !p.check.Token.IsZero() {
		token, err := p.credential(p.check.Token)
		if err != nil {
			return nil, unready(reason.CredentialsMissing, "token: %v", err)
		}
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return p.transport.RoundTrip(req)
}

func (p *prober) probeHTTP(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.check.URL, nil)
	if err != nil {
		return err
	}
	resp, err := p.send(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	switch code := resp.StatusCode; {
	case code/100 == 2:
		return err
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		p.transport.CloseIdleConnections() // so that a renewed certificate is tried
		return unready(reason.CheckUnauthorized, "HTTP %d: the check needs a clientCert or token that the server accepts", code)
	}
	message := fmt.Sprintf("HTTP %d", resp.StatusCode)
	var parts []string
	for _, m := range failedPart.FindAllSubmatch(body, 3) {
		parts = append(parts, string(m[1]))
	}
	if parts != nil {
		message += ": " + strings.Join(parts, ", ") + " failed"
	}
	return unready(reason.BackendNotReady, "%s", message)
}
