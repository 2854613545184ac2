// Package ibmcloud stands in for the two services of IBM Cloud that anyvip calls: the identity
// service, and the static routes of one Power Virtual Server workspace. Paths, fields and status
// codes are those of the schema in IBM's power-go-client. Where that is silent, as on a
// second route to one destination, Workspace lets a test choose.
package ibmcloud

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// The one account, workspace and key that exist.
const (
	CRN     = "crn:v1:bluemix:public:power-iaas:dal10:a/0123456789abcdef0123456789abcdef:11111111-2222-3333-4444-555555555555::"
	APIKey  = "made-up_KEY-0123456789abcdefghijklmnopqrstuv"
	IAMHost = "iam.cloud.ibm.com"
	APIHost = "dal.power-iaas.cloud.ibm.com"
)

// Workspace is an http.Handler for both services. Set its fields before it serves.
type Workspace struct {
	// Subnets are those in which a next hop must be for its route to be deployed.
	Subnets []netip.Prefix
	// TokenLife is an hour if left out.
	TokenLife time.Duration
	// RefusesDuplicates answers a second route to one destination with 409.
	RefusesDuplicates bool
	// Deploy, if set, is told whenever a destination's next hop changes. An empty one means no route.
	Deploy func(destination, nextHop string)

	mu        sync.Mutex
	routes    []Route
	deployed  map[string]string
	tokens    map[string]time.Time
	calls     []Call
	intercept Interceptor
}

// Call is a request that has arrived.
type Call struct {
	Method, Host, Path string
	At                 time.Time
}

// Interceptor sees a request first, and reports whether it has answered it. It may also just delay it.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// Intercept replaces the Interceptor. It may be nil.
func (w *Workspace) Intercept(i Interceptor) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.intercept = i
}

// Calls returns the requests so far.
func (w *Workspace) Calls() []Call {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.calls)
}

// Writes counts the requests so far that would change a route.
func (w *Workspace) Writes() (n int) {
	for _, call := range w.Calls() {
		if call.Method != http.MethodGet && strings.HasPrefix(call.Path, "/v1/routes") {
			n++
		}
	}
	return n
}

// Tokens returns every token that has been issued.
func (w *Workspace) Tokens() (tokens []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for token := range w.tokens {
		tokens = append(tokens, token)
	}
	return tokens
}

// RevokeTokens makes every token so far expire.
func (w *Workspace) RevokeTokens() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for token := range w.tokens {
		w.tokens[token] = time.Time{}
	}
}

func (w *Workspace) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	w.calls = append(w.calls, Call{r.Method, r.Host, r.URL.Path, time.Now()})
	intercept := w.intercept
	w.mu.Unlock()
	if intercept != nil && intercept(out, r) {
		return
	}

	w.mu.Lock()
	status, body := w.answer(r)
	w.mu.Unlock()
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(status)
	_ = json.NewEncoder(out).Encode(body) // The caller may have gone.
}

func (w *Workspace) answer(r *http.Request) (status int, body any) {
	host := strings.TrimPrefix(r.Host, "private.")
	bearer, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch {
	case host == IAMHost && r.Method == http.MethodPost && r.URL.Path == "/identity/token":
		return w.issueToken(r)
	case host != APIHost:
		return failure(http.StatusNotFound, "no such service")
	case !time.Now().Before(w.tokens[bearer]):
		// The real service is not known to repeat a credential. This one does, to show that anyvip does not.
		return failure(http.StatusUnauthorized, "the token %s is not valid", bearer)
	case r.Header.Get("CRN") != CRN:
		return failure(http.StatusForbidden, "no access to this workspace")
	}
	defer w.deploy()
	return w.serveRoutes(r)
}

func (w *Workspace) issueToken(r *http.Request) (status int, body any) {
	if r.PostFormValue("grant_type") != "urn:ibm:params:oauth:grant-type:apikey" || r.PostFormValue("apikey") != APIKey {
		return http.StatusBadRequest, map[string]string{"errorCode": "BXNIM0415E", "errorMessage": "there is no API key " + r.PostFormValue("apikey")}
	}
	life := w.TokenLife
	if life == 0 {
		life = time.Hour
	}
	token := rand.Text() + "." + rand.Text() + "." + rand.Text()
	if w.tokens == nil {
		w.tokens = map[string]time.Time{}
	}
	w.tokens[token] = time.Now().Add(life)
	return http.StatusOK, map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": int(life.Seconds()), "expiration": w.tokens[token].Unix()}
}

func failure(code int, format string, args ...any) (status int, body any) {
	return code, map[string]any{"code": code, "error": http.StatusText(code), "description": fmt.Sprintf(format, args...)}
}
