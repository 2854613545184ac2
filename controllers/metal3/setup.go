// Package metal3 holds the reconcilers that deal with Metal3's hosts.
package metal3

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"anyvip.dev/anyvip/internal/metal3/imagestore"
)

// BareMetalName names the bare-metal manager in Events and on its lease.
const BareMetalName = "anyvip-baremetal"

// Options are the flags of the bare-metal manager.
type Options struct {
	Enabled     bool
	StoreDir    string
	StoreHost   string
	StoreListen string
	StorePort   int
}

// AddFlags registers the options.
func (o *Options) AddFlags(f *flag.FlagSet) {
	f.BoolVar(&o.Enabled, "baremetal", false, "run HostSets and the image store, and nothing else")
	f.StringVar(&o.StoreDir, "store-dir", "/var/lib/anyvip-images", "with --baremetal: the image store's folder")
	f.StringVar(&o.StoreListen, "store-listen", ":8082", "with --baremetal: address on which images are served")
	f.StringVar(&o.StoreHost, "store-host", "", "with --baremetal: name or IP address at which Ironic and hosts reach the store")
	f.IntVar(&o.StorePort, "store-port", 30680, "with --baremetal: port at which they reach it")
}

// SetupBareMetal makes mgr run HostSets and the image store.
func SetupBareMetal(mgr ctrl.Manager, o Options) error {
	base := "http://" + net.JoinHostPort(o.StoreHost, strconv.Itoa(o.StorePort))
	if u, err := url.Parse(base); err != nil || o.StoreHost == "" || u.Hostname() != o.StoreHost || o.StorePort < 1 || o.StorePort > 65535 {
		return fmt.Errorf("--store-host %q and --store-port %d must be the name or IP address, and the port, at which hosts reach the image store", o.StoreHost, o.StorePort)
	}
	store, err := imagestore.Open(o.StoreDir)
	if err != nil {
		return err
	}
	server := &manager.Server{
		Name:            "image store",
		Server:          &http.Server{Addr: o.StoreListen, Handler: store.Handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute},
		ShutdownTimeout: new(20 * time.Second),
	}
	return errors.Join(mgr.Add(server), whenMetal3Arrives(mgr, func(ctx context.Context) error {
		return errors.Join(setupImages(ctx, mgr, store, base), setupHostSets(mgr))
	}))
}

// whenMetal3Arrives calls setup once hosts can be read. A watch that is started
// sooner would stop the whole manager.
func whenMetal3Arrives(mgr ctrl.Manager, setup func(context.Context) error) error {
	if err := bmo.AddToScheme(mgr.GetScheme()); err != nil {
		return err
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		var logOnce sync.Once
		err := wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(ctx context.Context) (bool, error) {
			for _, list := range []client.ObjectList{&bmo.BareMetalHostList{}, &bmo.HardwareDataList{}} {
				if err := mgr.GetAPIReader().List(ctx, list, client.Limit(1)); err != nil {
					logOnce.Do(func() {
						mgr.GetLogger().Info("hosts are ignored until Metal3's resources can be read", "cause", err.Error())
					})
					return false, nil
				}
			}
			return true, setup(ctx)
		})
		if ctx.Err() != nil {
			return nil // The manager is stopping.
		}
		return err
	}))
}
