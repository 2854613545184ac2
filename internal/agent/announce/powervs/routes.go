package powervs

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const routesPath = "/v1/routes"

// route is what matters here of a workspace's static route.
type route struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Destination string `json:"destination"`
	NextHop     string `json:"nextHop"`
	Enabled     bool   `json:"enabled"`
	// State is deployed, disabled, or defined if the next hop is in none of the workspace's subnets.
	State string `json:"state"`
}

// routeName is the mark by which anyvip knows its own routes.
func routeName(address netip.Addr) string { return "anyvip-" + address.String() }

func (r route) pointsAt(nextHop netip.Addr) bool { return r.NextHop == nextHop.String() }

func (r route) delivers(nextHop netip.Addr) bool {
	return r.pointsAt(nextHop) && r.Enabled && r.State == "deployed"
}

func (r route) path() string { return routesPath + "/" + url.PathEscape(r.ID) }

// routesTo returns anyvip's routes to an address and those of others, each in an order that is the same on every node.
func (c *client) routesTo(ctx context.Context, address netip.Addr) (ours, foreign []route, err error) {
	var list struct {
		Routes []route `json:"routes"`
	}
	if err := c.call(ctx, http.MethodGet, routesPath, nil, &list); err != nil {
		return nil, nil, err
	}
	slices.SortFunc(list.Routes, func(a, b route) int { return cmp.Compare(a.ID, b.ID) })
	for _, r := range list.Routes {
		switch {
		case strings.TrimSuffix(r.Destination, "/32") != address.String():
		case r.Name == routeName(address):
			ours = append(ours, r)
		default:
			foreign = append(foreign, r)
		}
	}
	return ours, foreign, nil
}

func (c *client) create(ctx context.Context, address, nextHop netip.Addr) (created route, err error) {
	body := map[string]any{"name": routeName(address), "destination": address, "nextHop": nextHop, "enabled": true, "advertise": "enable"}
	err = c.call(ctx, http.MethodPost, routesPath, body, &created)
	return created, err
}

// point gives r a next hop and enables it. Its other settings stay as an administrator may have made them.
func (c *client) point(ctx context.Context, r route, nextHop netip.Addr) (changed route, err error) {
	err = c.call(ctx, http.MethodPut, r.path(), map[string]any{"nextHop": nextHop, "enabled": true}, &changed)
	return changed, err
}

// delete succeeds too if another node has deleted r first.
func (c *client) delete(ctx context.Context, r route) error {
	err := c.call(ctx, http.MethodDelete, r.path(), nil, nil)
	if f, ok := errors.AsType[*fault](err); ok && (f.status == http.StatusNotFound || f.status == http.StatusGone) {
		return nil
	}
	return err
}

func (c *client) inTheWay(foreign route) reason.Why {
	return c.because(reason.ForeignRoute, "the workspace has a route to %s through %s that anyvip did not make, named %q", foreign.Destination, foreign.NextHop, foreign.Name)
}

// Inspect reads a workspace's routes and changes nothing. It says what would keep
// this host from drawing an address's traffic, as far as reading can tell.
func Inspect(ctx context.Context, workspace spec.PowerVS, secrets spec.Secrets, address netip.Addr) reason.Why {
	c := newClient(workspace, secrets, newTransport())
	_, foreign, err := c.routesTo(ctx, address)
	switch {
	case err != nil:
		return c.explain(err).Why
	case len(foreign) > 0:
		return c.inTheWay(foreign[0])
	}
	return reason.Why{}
}
