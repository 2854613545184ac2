package day0

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

// serveAsOpenShift puts on port 6443 the API server that listens on port 6444, with etcd left out of its /readyz.
func serveAsOpenShift(t *testing.T, l *lab.Lab, n *lab.Node) {
	proxy := &httputil.ReverseProxy{Transport: n.Client(lab.Patience).Transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "https", Host: n.Addr.String() + ":6444"})
		if r.In.URL.Path == "/readyz" {
			r.Out.URL.RawQuery = "exclude=etcd&exclude=etcd-readiness"
		}
	}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }}
	cert := l.CA().Server(n.Name, n.Addr.String())
	serve(t, tls.NewListener(n.Listen(":6443"), &tls.Config{Certificates: []tls.Certificate{cert.TLS}}), proxy.ServeHTTP)
}

func TestMasterThatLosesEtcdGivesUpTheVIP(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for the patient check; make test-long runs it")
	}
	l := lab.NewFabric(t, lab.Options{Racks: 2, Router: lab.BIRD})
	config := newInstaller(t, anyImage).config
	editConfig(t, config, patient...)
	var masters []*lab.Node
	var etcds []*lab.Etcd
	for i, rack := range l.Racks {
		m := rack.AddNode(fmt.Sprint("master", i))
		masters, etcds = append(masters, m), append(etcds, m.StartEtcd())
		m.StartAPIServer(etcds[i], "--secure-port=6444")
		serveAsOpenShift(t, l.Lab, m)
		m.StartAgent(read(t, config), "--node-labels=node-role.kubernetes.io/control-plane=")
	}
	l.Client.WaitAnswers(apiURL, "master0", "master1")

	etcds[0].Kill()
	lost := time.Now()
	l.Spine.WaitVia(lab.VIP, l.Racks[1].Leaf.Name)
	t.Logf("The master gave up the VIP after %.0fs.", time.Since(lost).Seconds())
	if _, err := l.Client.Get("https://" + masters[0].Addr.String() + ":6443/readyz"); err != nil {
		t.Errorf("/readyz should still pass, as on OpenShift: %v", err)
	}
}
