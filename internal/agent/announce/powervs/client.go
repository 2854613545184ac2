package powervs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	_ "golang.org/x/crypto/x509roots/fallback" // The image has no CA bundle.

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/version"
)

const (
	// connectTimeout is short, so that a node which cannot reach IBM soon gives way to a sibling.
	connectTimeout = 5 * time.Second
	callTimeout    = 20 * time.Second
	maxReplySize   = 4 << 20
)

// client calls one workspace's API with one key. Several goroutines may use it.
type client struct {
	workspace spec.PowerVS
	key       string
	// keyErr says why key is empty.
	keyErr error
	http   *http.Client
	// renewing is held, by a send, while a token is fetched.
	renewing chan struct{}

	mu    sync.Mutex
	token token
	// throttled has, by host, the last answer that asked for a pause.
	throttled map[string]*fault
}

func newTransport() http.RoundTripper {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		// Calls are rare, and one that meets a connection which has died meanwhile would lose callTimeout.
		DisableKeepAlives: true,
	}
}

func newClient(workspace spec.PowerVS, secrets spec.Secrets, transport http.RoundTripper) *client {
	c := &client{workspace: workspace, renewing: make(chan struct{}, 1), throttled: map[string]*fault{}}
	c.key, c.keyErr = apiKey(workspace, secrets)
	c.http = &http.Client{
		Transport: transport,
		Timeout:   callTimeout,
		// A redirect would take the key or the token to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c
}

func apiKey(workspace spec.PowerVS, secrets spec.Secrets) (string, error) {
	key, err := secrets.Get(workspace.APIKey)
	return strings.TrimSpace(key), err
}

// call makes one request of the workspace's API. The body and the result may be nil.
func (c *client) call(ctx context.Context, method, path string, body, result any) error {
	bearer, err := c.bearer(ctx)
	if err != nil {
		return err
	}
	var content []byte
	if body != nil {
		content, err = json.Marshal(body)
		if err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "https://"+c.workspace.APIHost()+path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+bearer)
	request.Header.Set("CRN", c.workspace.CRN)
	request.Header.Set("Content-Type", "application/json")
	err = c.send(request, result)
	if f, ok := errors.AsType[*fault](err); ok && f.status == http.StatusUnauthorized {
		c.discard(bearer)
	}
	return err
}

// send makes a request, unless its host has asked for a pause. Every error is a *fault.
func (c *client) send(request *http.Request, result any) error {
	host := request.URL.Host
	c.mu.Lock()
	throttled := c.throttled[host]
	c.mu.Unlock()
	if throttled != nil && time.Now().Before(throttled.retryAt) {
		return throttled
	}

	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "anyvip/"+version.Version)
	response, err := c.http.Do(request)
	if err != nil {
		return c.unreachable(host, err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	if err != nil {
		return c.unreachable(host, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		f := c.refused(request, response, reply)
		if !f.retryAt.IsZero() {
			c.mu.Lock()
			c.throttled[host] = f
			c.mu.Unlock()
		}
		return f
	}
	if result != nil && json.Unmarshal(reply, result) != nil {
		return &fault{Why: reason.Because(reason.CloudError, "the answer of %s is not the JSON that its API describes", host)}
	}
	return nil
}
