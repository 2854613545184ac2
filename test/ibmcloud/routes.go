package ibmcloud

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Route is the schema's Route.
type Route struct {
	ID    string `json:"id"`
	CRN   string `json:"crn"`
	State string `json:"state"`
	Settings
}

// Settings are the fields of the schema's RouteCreate and RouteUpdate.
type Settings struct {
	Name            string `json:"name"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destinationType"`
	NextHop         string `json:"nextHop"`
	NextHopType     string `json:"nextHopType"`
	Action          string `json:"action"`
	Advertise       string `json:"advertise"`
	Enabled         bool   `json:"enabled"`
}

// NewRoute returns an enabled route, with the defaults for all else.
func NewRoute(name, destination, nextHop string) Route {
	id := strings.ToLower(rand.Text())
	return Route{ID: id, CRN: strings.TrimSuffix(CRN, ":") + "route:" + id, Settings: Settings{
		Name: name, Destination: destination, NextHop: nextHop, Enabled: true,
		DestinationType: "ipv4-address", NextHopType: "ipv4-address", Action: "deliver", Advertise: "enable",
	}}
}

// Routes returns the workspace's routes.
func (w *Workspace) Routes() []Route {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.routes)
}

// SetRoutes replaces the workspace's routes, as an administrator might.
func (w *Workspace) SetRoutes(routes ...Route) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.routes = slices.Clone(routes)
	w.deploy()
}

func (w *Workspace) serveRoutes(r *http.Request) (status int, body any) {
	if r.URL.Path == "/v1/routes" {
		switch r.Method {
		case http.MethodGet:
			return http.StatusOK, map[string]any{"routes": append([]Route{}, w.routes...)}
		case http.MethodPost:
			return w.create(r)
		}
	}
	i := slices.IndexFunc(w.routes, func(route Route) bool { return r.URL.Path == "/v1/routes/"+route.ID })
	if i < 0 {
		return failure(http.StatusNotFound, "no such route")
	}
	switch r.Method {
	case http.MethodGet:
		return http.StatusOK, w.routes[i]
	case http.MethodPut:
		route, err := w.edited(w.routes[i], r)
		if err != nil {
			return failure(http.StatusBadRequest, "%v", err)
		}
		w.routes[i] = route
		return http.StatusOK, route
	case http.MethodDelete:
		w.routes = slices.Delete(w.routes, i, i+1)
		return http.StatusOK, struct{}{}
	}
	return failure(http.StatusMethodNotAllowed, "no such method")
}

func (w *Workspace) create(r *http.Request) (status int, body any) {
	blank := NewRoute("", "", "")
	blank.Enabled = false // The schema gives no default, so a caller must not count on one.
	route, err := w.edited(blank, r)
	if err != nil {
		return failure(http.StatusBadRequest, "%v", err)
	}
	if w.RefusesDuplicates && slices.ContainsFunc(w.routes, func(other Route) bool { return other.Destination == route.Destination }) {
		return failure(http.StatusConflict, "a route to this destination exists")
	}
	w.routes = append(w.routes, route)
	return http.StatusCreated, route
}

var validName = regexp.MustCompile(`^[\s]*[A-Za-z0-9:_.\-][A-Za-z0-9\s:_.\-]*$`)

// edited returns route with the fields that the request's body has.
func (w *Workspace) edited(route Route, r *http.Request) (Route, error) {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&route.Settings); err != nil {
		return route, err
	}
	destination, _ := netip.ParseAddr(route.Destination)
	nextHop, _ := netip.ParseAddr(route.NextHop)
	switch {
	case r.Header.Get("Content-Type") != "application/json":
		return route, errors.New("the body must be application/json")
	case len(route.Name) > 128 || !validName.MatchString(route.Name):
		return route, errors.New("name is not valid")
	case !destination.Is4() || !nextHop.Is4() || route.DestinationType != "ipv4-address" || route.NextHopType != "ipv4-address":
		return route, errors.New("destination and nextHop must be IPv4 addresses")
	case route.Action != "deliver" || route.Advertise != "enable" && route.Advertise != "disable":
		return route, errors.New("action or advertise is not valid")
	case w.isLocal(route.Destination):
		return route, errors.New("the destination overlaps a subnet of the workspace")
	}
	route.State = w.state(route)
	return route, nil
}

func (w *Workspace) isLocal(address string) bool {
	addr, _ := netip.ParseAddr(address)
	return slices.ContainsFunc(w.Subnets, func(subnet netip.Prefix) bool { return subnet.Contains(addr) })
}

func (w *Workspace) state(route Route) string {
	switch {
	case !route.Enabled:
		return "disabled"
	case !w.isLocal(route.NextHop):
		return "defined"
	}
	return "deployed"
}

// deploy brings the fabric in line with the routes. Of two to one destination, the later counts.
func (w *Workspace) deploy() {
	next := map[string]string{}
	for destination := range w.deployed {
		next[destination] = ""
	}
	for i, route := range w.routes {
		w.routes[i].State = w.state(route)
		if w.routes[i].State == "deployed" {
			next[route.Destination] = route.NextHop
		}
	}
	for destination, nextHop := range next {
		if w.Deploy != nil && nextHop != w.deployed[destination] {
			w.Deploy(destination, nextHop)
		}
	}
	w.deployed = next
}

// StopDeploying makes sure that Deploy is not called again.
func (w *Workspace) StopDeploying() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Deploy = nil
}
