// Package kube is the agent's side of the Kubernetes API: it follows the objects
// that concern one node, and writes that node's BGPNodeState. Nothing here ever
// blocks its caller.
package kube

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/version"
	"anyvip.dev/anyvip/internal/wake"
)

// Options say how to reach the API, and for which node.
type Options struct {
	// Kubeconfig is empty in a pod with a service account. It need not exist yet.
	Kubeconfig string
	Namespace  string
	Node       string
	// FormerNode is the Node that this host was last known as, if any. It stands in while the API has none named Node.
	FormerNode string
}

// Available reports whether there is any way to reach the API. A static pod has
// the environment of a pod, but no token.
func (o Options) Available() bool {
	_, err := os.Stat("/var/run/secrets/kubernetes.io/serviceaccount/token")
	return o.Kubeconfig != "" || err == nil && os.Getenv("KUBERNETES_SERVICE_HOST") != ""
}

// Client follows the API.
type Client struct {
	Options
	changed func()
	dialer  dialer

	ours, core, discovery, networking *rest.RESTClient

	snapshot atomic.Pointer[Snapshot]
	// watchBroke is sent when a watch has broken. The API may have been restored from a backup.
	watchBroke wake.Signal

	mu     sync.Mutex
	errors map[string]error // by what failed
}

// Start follows the API until ctx ends. It calls changed, from any goroutine,
// when Snapshot or Err may have changed.
func Start(ctx context.Context, o Options, changed func()) *Client {
	c := &Client{Options: o, changed: changed, watchBroke: wake.New(), errors: map[string]error{}}
	go func() {
		for c.note("connect", c.connect()) != nil {
			if !wake.Sleep(ctx, time.Second) {
				return
			}
		}
		go c.leaveSickServers(ctx)
		c.keepSnapshot(ctx)
	}()
	return c
}

func (c *Client) connect() error {
	config, err := rest.InClusterConfig()
	if c.Kubeconfig != "" {
		config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	}
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Secret{}, &corev1.SecretList{}, &corev1.Node{}, &corev1.NodeList{})
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.ServiceAccount{}, &corev1.ServiceAccountList{}, &corev1.Namespace{}, &corev1.NamespaceList{})
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Service{}, &corev1.ServiceList{})
	scheme.AddKnownTypes(discoveryv1.SchemeGroupVersion, &discoveryv1.EndpointSlice{}, &discoveryv1.EndpointSliceList{})
	scheme.AddKnownTypes(networkingv1.SchemeGroupVersion, &networkingv1.ServiceCIDR{}, &networkingv1.ServiceCIDRList{})
	for _, gv := range []schema.GroupVersion{corev1.SchemeGroupVersion, discoveryv1.SchemeGroupVersion, networkingv1.SchemeGroupVersion} {
		metav1.AddToGroupVersion(scheme, gv)
	}
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return err
	}
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = "anyvip-agent/" + version.Version
	config.QPS, config.Burst = 20, 40
	c.dialer.install(config)
	http, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	var errs []error
	client := func(path string, gv schema.GroupVersion, contentType string) *rest.RESTClient {
		config.APIPath, config.GroupVersion, config.ContentType = path, &gv, contentType
		api, err := rest.RESTClientForConfigAndClient(config, http)
		errs = append(errs, err)
		return api
	}
	c.ours = client("/apis", v1alpha1.GroupVersion, runtime.ContentTypeJSON)
	c.core = client("/api", corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.discovery = client("/apis", discoveryv1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.networking = client("/apis", networkingv1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	return errors.Join(errs...)
}

// Err says why the snapshot may be stale, or the BGPNodeState unwritten.
func (c *Client) Err() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := ""
	for what, e := range c.errors {
		if e != nil && (err == nil || what < first) {
			first, err = what, e
		}
	}
	return err
}

// note records the outcome of a request, and returns err.
func (c *Client) note(what string, err error) error {
	c.dialer.note(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || c.errors[what] != nil {
		c.errors[what] = brief(err)
		c.changed()
	}
	return err
}
