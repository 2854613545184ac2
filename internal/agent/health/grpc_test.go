package health

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

func TestHeadersAreSent(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "shop.example" || r.UserAgent() != "mine" || len(r.Header["X-A"]) != 2 || r.Header.Get("X-A") != "b: c" {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer s.Close()
	check := checkOf(s)
	start(t, check)(reason.BackendNotReady)
	check.Headers = "host:shop.example\nUser-Agent:mine\nx-a:b: c\nX-A:d\n"
	start(t, check)("")
}

func TestGRPCReplies(t *testing.T) {
	for _, c := range []struct{ body, code, want string }{
		{"\x00\x00\x00\x00\x02\x08\x01", "0", " "},
		{"\x00\x00\x00\x00\x05\x12\x01x\x08\x01", "0", " "}, // A field that a later version may add.
		{"\x00\x00\x00\x00\x02\x08\x02", "0", "BackendNotReady the gRPC server reports NOT_SERVING"},
		{"\x00\x00\x00\x00\x00", "0", "BackendNotReady the gRPC server reports UNKNOWN"},
		{"\x00\x00\x00\x00\x09\x08\x01", "0", "BackendNotReady the gRPC response is malformed"},
		{"\x00\x00\x00\x00\x02\x08\x01", "", "BackendNotReady HTTP 200 with no gRPC status"},
		{"", "5", `BackendNotReady the gRPC server does not know the service "db"`},
		{"", "16", "CheckUnauthorized gRPC status 16: the check needs a clientCert or headers that the server accepts"},
	} {
		for _, useTLS := range []bool{false, true} {
			s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				request, _ := io.ReadAll(r.Body)
				if string(request) != "\x00\x00\x00\x00\x04\x0a\x02db" || r.ProtoMajor != 2 || r.Header.Get("Tenant") != "a" {
					t.Errorf("got %q in %v", request, r)
				}
				w.Header().Set("Trailer", "Grpc-Status")
				_, _ = io.WriteString(w, c.body)
				w.Header().Set("Grpc-Status", c.code)
			}))
			if useTLS {
				s.EnableHTTP2 = true
				s.StartTLS()
			} else {
				s.Config.Protocols = &http.Protocols{}
				s.Config.Protocols.SetUnencryptedHTTP2(true)
				s.Start()
			}
			check := checkOf(s)
			check.URL, check.GRPC, check.Headers = "", spec.GRPC{Enabled: true, TLS: useTLS, Service: "db"}, "tenant:a\n"
			p := newProber(check, dialLocal(check), nil, func() {})
			if r := p.probe(t.Context()); string(r.Reason)+" "+r.Message != c.want {
				t.Errorf("%q with status %q and TLS %v: %+v", c.body, c.code, useTLS, r)
			}
			p.close()
			s.Close()
		}
	}
}
