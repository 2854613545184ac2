// Package apiserver runs a real etcd and kube-apiserver on loopback, with RBAC on
// and anyvip's shipped manifests installed. Nothing else runs: there is no
// garbage collector, scheduler or kubelet.
package apiserver

import (
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	metal3 "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// The cluster's Service network, and the address of the API in it.
const (
	ServiceCIDR = "10.96.0.0/16"
	ServiceIP   = "10.96.0.1"
)

// Scheme has Kubernetes', anyvip's and Metal3's types.
var Scheme = runtime.NewScheme()

func init() {
	log.SetLogger(logr.Discard())
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(Scheme), apiextensionsv1.AddToScheme(Scheme),
		v1alpha1.AddToScheme(Scheme), metal3.AddToScheme(Scheme)))
}

// Options say how a Server differs from the usual.
type Options struct {
	// Bare leaves config/default out.
	Bare bool
	// Addresses are further IP addresses at which clients will reach the API.
	Addresses []string
}

// Server is a running API server. It stops when its test ends.
type Server struct {
	// Address is the host and port it listens on.
	Address string
	// Admin may do anything, and Client acts as Admin.
	Admin  Identity
	Client client.WithWatch
	// CAFile and SigningKeyFile are what kube-controller-manager needs.
	CAFile, SigningKeyFile string

	t   testing.TB
	dir string
}

// Start returns once the server is ready and serves anyvip's resources.
func Start(t testing.TB, opts Options) *Server {
	t.Helper()
	// With a loopback address of its own, a server needs no search for free ports.
	var b [3]byte
	_, _ = rand.Read(b[:])
	ip := netip.AddrFrom4([4]byte{127, b[0] | 1, b[1], b[2]&0x7f + 1}).String()
	s := &Server{Address: ip + ":6443", t: t, dir: t.TempDir()}

	var ips []net.IP
	for _, a := range append([]string{"127.0.0.1", "::1", ServiceIP}, opts.Addresses...) {
		ips = append(ips, net.ParseIP(a))
	}
	certs, key, err := cert.GenerateSelfSignedCertKey(ip, ips, []string{"localhost", "kubernetes.default.svc"})
	lab.Must(t, err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	lab.Must(t, err)
	s.CAFile, s.SigningKeyFile = s.write("tls.crt", string(certs)), s.write("signing.key", string(signingKey))
	token := rand.Text()
	s.Admin = Identity{s, &rest.Config{Host: "https://" + s.Address, BearerToken: token, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: certs}}}

	etcd, peer := "http://"+ip+":2379", "http://"+ip+":2380"
	s.run(lab.Tool(t, "etcd"), "--data-dir", filepath.Join(s.dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	s.run(lab.Tool(t, "kube-apiserver"), "--etcd-servers", etcd, "--bind-address", ip, "--advertise-address", ip,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range", ServiceCIDR+",fd00:96::/112",
		"--tls-cert-file", s.CAFile, "--tls-private-key-file", s.write("tls.key", string(key)),
		"--token-auth-file", s.write("tokens.csv", token+",admin,admin,system:masters\n"), "--authorization-mode=RBAC",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file", s.SigningKeyFile, "--service-account-signing-key-file", s.SigningKeyFile,
		"--audit-policy-file", s.write("audit.yaml", auditPolicy), "--audit-log-path", filepath.Join(s.dir, "audit.json"))

	probe := discovery.NewDiscoveryClientForConfigOrDie(s.Admin.Config).RESTClient()
	Eventually(t, "the API server is ready", func() error { return probe.Get().AbsPath("/readyz").Do(t.Context()).Error() })
	s.Client = s.Admin.Client()
	if !opts.Bare {
		s.Install("config/default")
	}
	return s
}

// Install applies a kustomization, named from the root of the repository, and
// waits until all CRDs are served.
func (s *Server) Install(dir string) {
	s.t.Helper()
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(lab.Root(s.t), dir)
	}
	s.Admin.MustKubectl("", "apply", "-k", dir)
	Eventually(s.t, "the CRDs are served", func() error {
		var crds apiextensionsv1.CustomResourceDefinitionList
		if err := s.Client.List(s.t.Context(), &crds); err != nil {
			return err
		}
		// A new client reads the same discovery document as the programs under test will.
		mapper := s.Admin.Client().RESTMapper()
		for _, crd := range crds.Items {
			if _, err := mapper.RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}); err != nil {
				return err
			}
		}
		return nil
	})
}

// Apply applies manifests as the administrator.
func (s *Server) Apply(yaml string) {
	s.t.Helper()
	s.Admin.MustKubectl(yaml, "apply", "-f", "-")
}

func (s *Server) write(name, content string) string {
	path := filepath.Join(s.dir, name)
	lab.Must(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Eventually waits until check returns nil, and fails the test with its last error
// if that takes too long even for a busy machine.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waiting until %s: %v", what, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
