package powervs

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"anyvip.dev/anyvip/internal/reason"
)

// token is what IBM's identity service, IAM, gives in return for an API key.
type token struct {
	value              string
	renewAt, expiresAt time.Time
}

// bearer returns a token that has not expired. It fetches one when four fifths of the last one's life are over.
func (c *client) bearer(ctx context.Context) (string, error) {
	if c.keyErr != nil {
		return "", &fault{Why: reason.Because(reason.CloudKeyRefused, "%v", c.keyErr), local: true}
	}
	select {
	case c.renewing <- struct{}{}:
		defer func() { <-c.renewing }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	last := c.lastToken()
	if time.Now().Before(last.renewAt) {
		return last.value, nil
	}
	next, err := c.fetchToken(ctx)
	if err != nil {
		if time.Now().After(last.expiresAt) {
			return "", err
		}
		// The last token serves meanwhile, and the calls that follow do not wait for IAM again.
		next = last
		next.renewAt = time.Now().Add(min(time.Minute, time.Until(last.expiresAt)))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.token = next
	return next.value, nil
}

func (c *client) fetchToken(ctx context.Context) (token, error) {
	form := url.Values{"grant_type": {"urn:ibm:params:oauth:grant-type:apikey"}, "apikey": {c.key}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+c.workspace.IAMHost()+"/identity/token", strings.NewReader(form.Encode()))
	if err != nil {
		return token{}, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	var reply struct {
		AccessToken string `json:"access_token"`
		// The reply has a date too, but this holds even if the node's clock is wrong.
		ExpiresIn int32 `json:"expires_in"`
	}
	asked := time.Now()
	if err := c.send(request, &reply); err != nil {
		return token{}, err
	}
	if reply.AccessToken == "" || reply.ExpiresIn <= 0 {
		return token{}, &fault{Why: reason.Because(reason.CloudError, "the answer of %s holds no token", c.workspace.IAMHost())}
	}
	life := time.Duration(reply.ExpiresIn) * time.Second
	return token{value: reply.AccessToken, renewAt: asked.Add(life - life/5), expiresAt: asked.Add(life)}, nil
}

func (c *client) lastToken() token {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.token
}

// discard has the next call fetch a new token, since the API has refused this one.
func (c *client) discard(value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token.value == value {
		c.token = token{value: value} // The value stays, to be kept out of messages.
	}
}
