package agent_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestChecks(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 2)
	n1, n2, ca := r.n1, r.servers[1], r.CA()
	n1.ServeWith(6443, lab.BackendOptions{TLS: true})
	n1.ServeWith(6444, lab.BackendOptions{TLS: true, Authorize: func(q *http.Request) bool {
		return len(q.TLS.PeerCertificates) > 0 || q.Header.Get("Authorization") == "Bearer t0ken"
	}})
	var sawCredentials atomic.Bool
	n1.ServeWith(6445, lab.BackendOptions{TLS: true, Authorize: func(q *http.Request) bool {
		if len(q.TLS.PeerCertificates) > 0 || q.Header.Get("Authorization") != "" {
			sawCredentials.Store(true)
		}
		return true
	}})
	redirect := &http.Server{Handler: http.RedirectHandler("http://localhost/readyz", http.StatusFound)}
	listener := n1.Listen(":81")
	go func() { _ = redirect.Serve(listener) }()
	defer redirect.Close()

	client := ca.Client("probe")
	trust := fmt.Sprintf("ca: {file: %s}", ca.CertFile)
	cert := fmt.Sprintf("clientCert: {file: %s}, clientKey: {file: %s}", client.CertFile, client.KeyFile)
	token := fmt.Sprintf("token: {file: %s}", n1.WriteFile("token", "t0ken\r\n"))
	get := func(url string, fields ...string) string {
		return fmt.Sprintf("http: {%s}", strings.Join(append(fields, fmt.Sprintf("url: %q", url)), ", "))
	}
	cases := []struct {
		check  string
		reason v1alpha1.Reason
	}{
		{"tcp: {port: 80}", ""},
		{"tcp: {port: 82}", reason.BackendRefused},
		{"tcp: {port: 80}}, {tcp: {port: 82}", reason.BackendRefused},
		{get("http://[::1]/"), ""},
		{get("http://" + n1.Addr.String() + "/"), ""},
		{get("http://" + n2.Addr.String() + "/readyz"), reason.TargetNotLocal},
		{get("http://localhost:81/"), reason.BackendNotReady},
		{get("https://localhost:6445/"), ""},
		{get("https://" + n1.Addr.String() + ":6443/"), reason.CheckTLSError},
		{get("https://localhost:6443/", trust), ""},
		{get("https://localhost:6445/", "ca: {file: "+r.NewCA("other").CertFile+"}", cert, token), reason.CheckTLSError},
		{get("https://localhost:6444/"), reason.CheckUnauthorized},
		{get("https://localhost:6444/", trust, cert), ""},
		{get("https://localhost:6444/", trust, token), ""},
		{get("https://localhost:6444/", trust, "token: {secretRef: {name: probe, key: token}}"), ""},
		{get("https://localhost:6444/", trust, "token: {file: "+n1.Dir+"/later}"), reason.CredentialsMissing},
	}
	address := func(i int) string { return fmt.Sprint("10.200.1.", i+1) }
	config := r.Peers(lab.PatientBFD) + lab.Secret("probe", "token", "t0ken")
	for i, c := range cases {
		config += checked(fmt.Sprint("check", i), address(i), c.check)
	}
	agent := n1.StartAgent(config)

	for i, c := range cases {
		if c.reason == "" {
			r.leaf.WaitVia(address(i), "n1")
		}
	}
	for i, c := range cases {
		if c.reason != "" {
			agent.WaitVIP(address(i), v1alpha1.VIPWithdrawn, c.reason)
			if r.leaf.Via(address(i)) != nil || n1.HasAddress(address(i)) {
				t.Errorf("%s is served", c.check)
			}
		}
	}
	if sawCredentials.Load() {
		t.Error("credentials went to a server that was not verified")
	}
	if n2.Backend.Probes() > 0 {
		t.Error("a check reached another host")
	}

	n1.WriteFile("later", "t0ken")
	r.leaf.WaitVia(address(len(cases)-1), "n1")
}
