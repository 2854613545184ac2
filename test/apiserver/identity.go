package apiserver

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// Identity is a way to reach the server as some user.
type Identity struct {
	s      *Server
	Config *rest.Config
}

// Manager is the manager's shipped service account.
func (s *Server) Manager() Identity {
	return s.ServiceAccount(v1alpha1.DefaultNamespace, "anyvip-manager")
}

// Agent is the agents' shipped service account, as a pod on the node has it.
func (s *Server) Agent(node string) Identity {
	s.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.DefaultNamespace, GenerateName: "token-holder-"},
		Spec: corev1.PodSpec{
			NodeName: node, ServiceAccountName: "anyvip-agent",
			Containers: []corev1.Container{{Name: "agent", Image: "localhost/anyvip:dev"}},
		},
	}
	Eventually(s.t, "a pod is admitted", func() error { return s.Client.Create(s.t.Context(), pod) })
	return s.token(pod.Namespace, "anyvip-agent", &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID})
}

// ServiceAccount is any existing service account.
func (s *Server) ServiceAccount(namespace, name string) Identity {
	return s.token(namespace, name, nil)
}

func (s *Server) token(namespace, name string, boundTo *authenticationv1.BoundObjectReference) Identity {
	s.t.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: boundTo}}
	lab.Must(s.t, s.Client.SubResource("token").Create(s.t.Context(), account, request))
	config := rest.CopyConfig(s.Admin.Config)
	config.BearerToken = request.Status.Token
	return Identity{s, config}
}

// At is the same user, reaching the server at another host and port.
func (id Identity) At(address string) Identity {
	id.Config = rest.CopyConfig(id.Config)
	id.Config.Host = "https://" + address
	return id
}

// Client returns an uncached client that knows Scheme.
func (id Identity) Client() client.WithWatch {
	id.s.t.Helper()
	c, err := client.NewWithWatch(id.Config, client.Options{Scheme: Scheme})
	lab.Must(id.s.t, err)
	return c
}

// Kubeconfig writes a kubeconfig file, whose context is named "test", and returns its path.
func (id Identity) Kubeconfig() string {
	id.s.t.Helper()
	path := filepath.Join(id.s.dir, "kubeconfig-"+rand.Text())
	lab.Must(id.s.t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: id.Config.Host, CertificateAuthorityData: id.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: id.Config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}

// Kubectl runs kubectl and returns all that it printed, which an error holds too.
func (id Identity) Kubectl(stdin string, args ...string) (string, error) {
	global := []string{"--kubeconfig", id.Kubeconfig(), "--cache-dir", filepath.Join(id.s.dir, "cache")}
	cmd := exec.Command(lab.Tool(id.s.t, "kubectl"), append(global, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

// MustKubectl is Kubectl, but fails the test on an error.
func (id Identity) MustKubectl(stdin string, args ...string) string {
	id.s.t.Helper()
	out, err := id.Kubectl(stdin, args...)
	lab.Must(id.s.t, err)
	return out
}
