package health

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
)

func (p *prober) dialTLS(ctx context.Context, _, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.check.Timeout+lateLimit)
	defer cancel()
	conn, err := p.dial(ctx)
	if err != nil {
		return nil, err
	}
	config, err := p.tlsConfig()
	if err != nil {
		conn.Close()
		return nil, unready(reason.CredentialsMissing, "%v", err)
	}
	config.ServerName, _, _ = net.SplitHostPort(addr)
	if p.check.GRPC.Enabled {
		config.NextProtos = []string{"h2"}
	}
	if name := p.check.ServerName; name != "" {
		config.ServerName = name
		config.VerifyConnection = func(s tls.ConnectionState) error { return s.PeerCertificates[0].VerifyHostname(name) }
	}
	raw := conn.(watchedConn)
	client := tls.Client(raw.Conn, config)
	// Watch above TLS, since a clean close ends there and never shows below.
	err = client.HandshakeContext(ctx)
	if err == nil {
		return watchedConn{client, raw.closed}, nil
	}
	conn.Close()
	var verify *tls.CertificateVerificationError
	var invalid x509.CertificateInvalidError
	var record tls.RecordHeaderError
	switch {
	case p.check.ServerName != "" && errors.As(err, new(x509.HostnameError)):
		// As good as no backend: such a node must not even be a last resort.
		return nil, &failure{decide.CheckResult{Health: vip.Refused, Why: reason.Because(reason.WrongBackend, "the server's certificate is not for %s", p.check.ServerName)}}
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired: // its text holds the time
		return nil, unready(reason.CheckTLSError, "the server's certificate has expired or is not yet valid")
	case errors.As(err, &verify), errors.As(err, &record):
		return nil, unready(reason.CheckTLSError, "%.200v", err)
	case gone(err):
		raw.closed()
	}
	return nil, err
}

func (p *prober) tlsConfig() (*tls.Config, error) {
	if p.check.CA.IsZero() {
		// No CA exists before an install, nobody can sit between us and loopback,
		// and validation allows no credentials without a CA.
		return &tls.Config{InsecureSkipVerify: p.check.Loopback()}, nil
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	ca, err := p.credential(p.check.CA)
	if err != nil {
		return nil, fmt.Errorf("ca: %w", err)
	}
	if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
		return nil, errors.New("ca holds no PEM certificate")
	}
	if p.check.ClientCert.IsZero() {
		return config, nil
	}
	cert, certErr := p.credential(p.check.ClientCert)
	key, keyErr := p.credential(p.check.ClientKey)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err = cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("clientCert and clientKey: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}
