package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"time"
)

// Cert is a certificate and its key, in memory and as PEM files.
type Cert struct {
	TLS               tls.Certificate
	CertFile, KeyFile string
}

// CA is a certificate authority.
type CA struct {
	Cert
	lab *Lab
}

// CA returns the authority that the lab's backends and API servers use and trust.
func (l *Lab) CA() *CA { return l.ca() }

// NewCA makes an authority that nothing trusts yet.
func (l *Lab) NewCA(name string) *CA {
	l.t.Helper()
	ca := &CA{lab: l}
	ca.Cert = ca.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return ca
}

// Pool returns a pool that trusts only this authority.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.TLS.Leaf)
	return pool
}

// Server issues a certificate for localhost and the given addresses and DNS names.
func (ca *CA) Server(commonName string, names ...string) Cert {
	ca.lab.t.Helper()
	cert := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, name := range append([]string{"localhost", "127.0.0.1", "::1"}, names...) {
		if ip := net.ParseIP(name); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, name)
		}
	}
	return ca.sign(cert)
}

// Client issues a certificate that Kubernetes reads as the user in the groups.
func (ca *CA) Client(user string, groups ...string) Cert {
	ca.lab.t.Helper()
	return ca.sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (ca *CA) sign(template *x509.Certificate) Cert {
	l := ca.lab
	l.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.must(err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent, signer := ca.TLS.Leaf, ca.TLS.PrivateKey
	if template.IsCA {
		parent, signer = template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	l.must(err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	l.must(err)

	base := filepath.Join(l.Dir, "pki", fmt.Sprint(l.next()))
	cert := Cert{
		CertFile: l.write(base+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))),
		KeyFile:  l.write(base+".key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}))),
	}
	cert.TLS, err = tls.LoadX509KeyPair(cert.CertFile, cert.KeyFile)
	l.must(err)
	return cert
}
