package powervs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// maxRetryAfter bounds the pause that a server can ask for, since the VIP may be down meanwhile.
const maxRetryAfter = 5 * time.Minute

// fault is a failed call. Its message is fit for logs and status.
type fault struct {
	reason.Why
	// status is the answer's HTTP status, or 0 if there was none.
	status int
	// local is true if a sibling might succeed: it has its own way to IBM, and its own copy of the key.
	local bool
	// retryAt is zero unless the server has asked for a pause.
	retryAt time.Time
}

func (f *fault) Error() string { return f.Message }

func (c *client) explain(err error) *fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	return &fault{Why: c.because(reason.CloudError, "%v", err)}
}

func (c *client) unreachable(host string, err error) *fault {
	// The outer errors add URLs and port numbers, which would make every attempt's message differ.
	if outer, ok := errors.AsType[*url.Error](err); ok {
		err = outer.Err
	}
	if outer, ok := errors.AsType[*net.OpError](err); ok {
		err = outer.Err
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && !lookup.IsNotFound {
		err = errors.New("no DNS server answers")
	}
	return &fault{Why: c.because(reason.CloudUnreachable, "no answer from %s: %v", host, err), local: true}
}

var iamErrorCode = regexp.MustCompile(`^BXN[A-Z]{2}[0-9]{4}E$`)

// refused describes an answer with an error's status.
func (c *client) refused(request *http.Request, response *http.Response, reply []byte) *fault {
	var body struct{ Description, Message, Error, ErrorCode string }
	_ = json.Unmarshal(reply, &body) // A gateway's error page is not JSON, and the status says enough.
	fromIAM := request.URL.Host == c.workspace.IAMHost()
	detail := cmp.Or(body.Description, body.Message, body.Error)
	if fromIAM {
		// IAM has been sent the key, so none of its words are repeated.
		detail = iamErrorCode.FindString(body.ErrorCode)
	}

	f := &fault{status: response.StatusCode, retryAt: retryAt(response.Header.Get("Retry-After"))}
	name := reason.CloudError
	switch {
	case f.status == http.StatusTooManyRequests:
		name = reason.CloudThrottled
	case f.status == http.StatusUnauthorized, f.status == http.StatusForbidden, f.status == http.StatusBadRequest && fromIAM:
		name, f.local = reason.CloudKeyRefused, true
	}
	f.Why = c.because(name, "%s answers a %s with %d %s: %s", request.URL.Host, request.Method, f.status, http.StatusText(f.status), detail)
	f.Message = strings.TrimRight(f.Message, ": ")
	return f
}

// retryAt parses a Retry-After header, which holds seconds or a date (RFC 9110, 10.2.3).
func retryAt(header string) time.Time {
	var pause time.Duration
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		pause = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		pause = time.Until(date)
	}
	if pause <= 0 {
		return time.Time{}
	}
	return time.Now().Add(min(pause, maxRetryAfter))
}

var (
	// likeASecret matches an API key and each part of a token, even if cut short or encoded.
	// It also matches request IDs, which would make every attempt's message differ.
	likeASecret = regexp.MustCompile(`[-A-Za-z0-9_%+=]{20,}`)
	unprintable = regexp.MustCompile(`[^ -~]+`)
)

// because formats a Why that holds words of a server's. The message is one short line, with no key or token.
func (c *client) because(name v1alpha1.Reason, format string, args ...any) reason.Why {
	const hidden = "[hidden]"
	message := fmt.Sprintf(format, args...)
	for _, secret := range []string{c.key, c.lastToken().value} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, hidden)
		}
	}
	message = likeASecret.ReplaceAllString(message, hidden)
	return reason.Because(name, "%.300s", unprintable.ReplaceAllString(message, " "))
}
