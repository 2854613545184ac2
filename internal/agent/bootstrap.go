package agent

import (
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/health"
	"anyvip.dev/anyvip/internal/model"
	"anyvip.dev/anyvip/internal/vip"
)

// ironic passes while the bootstrap machine is still provisioning hosts, which
// reach it on the API VIP. The installer stops it to let the VIP go.
var ironic = model.Check{Port: 6385, Interval: 250 * time.Millisecond, Timeout: 2 * time.Second, FailureThreshold: 8}

// bootstrapVerdict overrules the API's checks for as long as the machine has other work on the VIP.
func (e *engine) bootstrapVerdict(api health.Result) health.Result {
	if api.Health == vip.Passing && !e.local.BootstrapReady {
		e.local.BootstrapReady = true
		e.save(localFile, e.local)
	}
	provisioning := e.monitor.Result(ironic).Health
	switch {
	case api.Health == vip.Passing, !e.local.BootstrapReady, provisioning == vip.Passing:
		return health.Result{}
	case provisioning == vip.Pending:
		api.Health = vip.Pending
	case api.Health == vip.Refused:
		api.Reason, api.Message = v1alpha1.ReasonBootstrapDone, "this machine's API was ready and has stopped"
	}
	return api
}
