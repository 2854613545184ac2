package services

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"anyvip.dev/anyvip/api/v1alpha1"
)

var (
	poolSize = poolGauge("anyvip_pool_addresses", "How many addresses an AddressPool has.")
	poolUsed = poolGauge("anyvip_pool_addresses_used", "How many of an AddressPool's addresses are taken.")
)

func poolGauge(name, help string) *prometheus.GaugeVec {
	gauge := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"pool", "family"})
	metrics.Registry.MustRegister(gauge)
	return gauge
}

func exportUsage(pools []*v1alpha1.AddressPool) {
	poolSize.Reset()
	poolUsed.Reset()
	for _, pool := range pools {
		for family, u := range map[string]*v1alpha1.PoolUsage{"IPv4": pool.Status.IPv4, "IPv6": pool.Status.IPv6} {
			if u != nil {
				poolSize.WithLabelValues(pool.Name, family).Set(float64(u.Used + u.Free))
				poolUsed.WithLabelValues(pool.Name, family).Set(float64(u.Used))
			}
		}
	}
}

// announcement is how many nodes announce a Service, and the reason of its condition Announced.
type announcement struct {
	nodes  int
	reason v1alpha1.Reason
}

// announcements has an announcement for the name of each Service. A scrape reads it.
var announcements sync.Map

// The labels are not "namespace" and "service", which Prometheus gives to the target.
var serviceNodes = prometheus.NewDesc("anyvip_service_announcing_nodes", "How many nodes announce a Service.",
	[]string{"service_namespace", "service_name", "reason"}, nil)

func init() {
	metrics.Registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for key, value := range announcements.Range {
			name, a := key.(client.ObjectKey), value.(announcement)
			out <- prometheus.MustNewConstMetric(serviceNodes, prometheus.GaugeValue, float64(a.nodes), name.Namespace, name.Name, string(a.reason))
		}
	}))
}
