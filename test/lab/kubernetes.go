package lab

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"

	"k8s.io/client-go/rest"
)

// Etcd is a one-member etcd, and what the API servers that use it have in common.
type Etcd struct {
	*Process
	URL string

	serviceAccounts Cert
}

// StartEtcd runs etcd on port 2379 of the node. Its data outlives the process.
func (n *Node) StartEtcd() *Etcd {
	n.lab.t.Helper()
	url := "http://" + net.JoinHostPort(n.Addr.String(), "2379")
	return &Etcd{
		URL:             url,
		serviceAccounts: n.lab.CA().Client("service-accounts"),
		Process: n.Start(Tool(n.lab.t, "etcd"), "--data-dir", filepath.Join(n.Dir, "etcd"),
			"--listen-client-urls", url, "--advertise-client-urls", url, "--logger", "zap", "--log-level", "warn"),
	}
}

// ServiceAccountKeyFile is the key that signs service account tokens.
func (e *Etcd) ServiceAccountKeyFile() string { return e.serviceAccounts.KeyFile }

// APIServer is a kube-apiserver on port 6443 of a node, with RBAC on. Its certificate is good for
// the node's addresses, VIP and VIP6.
type APIServer struct {
	*Process
	URL string

	node  *Node
	args  []string
	admin Cert
}

// StartAPIServer starts an API server without waiting for it. Flags given here override the lab's.
func (n *Node) StartAPIServer(etcd *Etcd, flags ...string) *APIServer {
	n.lab.t.Helper()
	ca := n.lab.CA()
	cert := ca.Server(n.Name, n.Addr.String(), n.Addr6.String(), VIP, VIP6, "10.96.0.1", "kubernetes.default.svc")
	s := &APIServer{node: n, URL: "https://" + net.JoinHostPort(n.Addr.String(), "6443"), admin: ca.Client("admin", "system:masters")}
	s.args = append([]string{
		"--etcd-servers=" + etcd.URL,
		"--advertise-address=" + n.Addr.String(),
		"--tls-cert-file=" + cert.CertFile,
		"--tls-private-key-file=" + cert.KeyFile,
		"--client-ca-file=" + ca.CertFile,
		"--authorization-mode=Node,RBAC",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + etcd.serviceAccounts.CertFile,
		"--service-account-signing-key-file=" + etcd.serviceAccounts.KeyFile,
	}, flags...)
	s.Start()
	return s
}

// Start runs the server again after Kill or Stop.
func (s *APIServer) Start() {
	t := s.node.lab.t
	t.Helper()
	s.Process = s.node.Start(Tool(t, "kube-apiserver"), s.args...)
}

// WaitReady waits until /readyz passes.
func (s *APIServer) WaitReady() {
	s.lab.t.Helper()
	s.await(func() error {
		_, err := s.node.Get(s.URL + "/readyz")
		return err
	})
}

// Config returns an administrator's client configuration, which dials from the server's own node.
func (s *APIServer) Config() *rest.Config {
	return &rest.Config{
		Host:            s.URL,
		Dial:            s.node.DialContext,
		Proxy:           http.ProxyURL(nil),
		QPS:             -1,
		TLSClientConfig: rest.TLSClientConfig{CAFile: s.lab.CA().CertFile, CertFile: s.admin.CertFile, KeyFile: s.admin.KeyFile},
	}
}

// Kubectl runs kubectl as an administrator, with input on its standard input. It must succeed.
func (s *APIServer) Kubectl(input string, args ...string) string {
	s.lab.t.Helper()
	return s.node.feed(input, Tool(s.lab.t, "kubectl"), append([]string{
		"--kubeconfig", s.lab.Kubeconfig(s.URL, "admin", "system:masters"), "--cache-dir", filepath.Join(s.node.Dir, "kubectl"),
	}, args...)...)
}

// Kubeconfig writes a kubeconfig for the lab's API servers and returns its path.
func (l *Lab) Kubeconfig(server, user string, groups ...string) string {
	l.t.Helper()
	cert := l.CA().Client(user, groups...)
	return l.write(cert.CertFile+".kubeconfig", fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: lab, user: {client-certificate: %q, client-key: %q}}]
`, server, l.CA().CertFile, cert.CertFile, cert.KeyFile))
}
