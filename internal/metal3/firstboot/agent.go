package firstboot

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

// SecretReader returns the value of a Secret's key.
type SecretReader func(v1alpha1.SecretKeyRef) ([]byte, error)

// Agent is the valid configuration of anyvip-agent on a set's hosts.
type Agent struct {
	config   *hostfiles.Config
	download *v1alpha1.AgentDownload
}

// NewAgent joins a set's advertisements with the cluster's peers, and validates
// them as the agent will.
func NewAgent(agent v1alpha1.HostAgent, peers []v1alpha1.BGPPeer, secret SecretReader) (*Agent, error) {
	selector, err := Selector("peerSelector", agent.PeerSelector)
	if err != nil {
		return nil, err
	}
	var docs bytes.Buffer
	add := func(kind string, meta metav1.ObjectMeta, spec any) {
		docs.WriteString("---\n")
		err = errors.Join(err, json.NewEncoder(&docs).Encode(map[string]any{
			"apiVersion": v1alpha1.GroupVersion.String(), "kind": kind, "metadata": meta, "spec": spec,
		}))
	}
	for _, p := range peers {
		if selector.Matches(labels.Set(p.Labels)) {
			add(v1alpha1.KindBGPPeer, metav1.ObjectMeta{Name: p.Name, Labels: p.Labels}, p.Spec)
		}
	}
	for _, a := range agent.VIPAdvertisements {
		add(v1alpha1.KindVIPAdvertisement, metav1.ObjectMeta{Name: a.Name}, a.Spec)
	}
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse("", &docs)
	if faults, ok := errors.AsType[manifest.Errors](err); ok {
		faults[0].Line = 0 // The user never sees the text that this line is in.
		return nil, faults[0]
	}

	for _, a := range objects.Advertisements {
		if len(a.Spec.Addresses) == 0 {
			return nil, fmt.Errorf("VIPAdvertisement %s needs addresses, since these hosts have no cluster to ask", a.Name)
		}
	}

	objects.Config.Secrets = spec.Secrets{}
	for _, ref := range objects.Config.SecretRefs() {
		value, err := secret(ref)
		if err != nil {
			return nil, err
		}
		objects.Config.Secrets.Set(ref, value)
	}
	config, err := hostfiles.NewConfig(objects)
	return &Agent{config, agent.Download}, err
}

// script installs and starts the agent. A cloud-config part could not, since
// cloud-init would let its lists replace the user's.
func (a *Agent) script(host hostfiles.Host) ([]byte, error) {
	files, err := a.config.Systemd(host)
	if err != nil {
		return nil, err
	}
	var b bytes.Buffer
	b.WriteString("#!/bin/sh\nset -eu\n")
	for _, f := range files {
		fmt.Fprintf(&b, "echo %s | base64 -d | install -D -m %o /dev/stdin %s\n", base64.StdEncoding.EncodeToString(f.Content), f.Mode, quote(f.Path))
	}
	if d := a.download; d != nil {
		fmt.Fprintf(&b, `tmp=$(mktemp)
trap 'rm -f "$tmp"' EXIT
curl --fail --silent --show-error --location --globoff --retry 10 --retry-connrefused --output "$tmp" --url %s
echo %s"  $tmp" | sha256sum --check --quiet
install -D -m 755 "$tmp" %s
`, quote(d.URL), quote(d.SHA256), hostfiles.AgentPath)
	}
	fmt.Fprintf(&b, "systemctl daemon-reload\nsystemctl enable --now --no-block %s\n", hostfiles.UnitName)
	return b.Bytes(), nil
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func isMIME(userData []byte) bool {
	return userData[0] != '#' && bytes.Contains(bytes.ToLower(userData[:min(len(userData), 4096)]), []byte("mime-version:"))
}

// userData is the user's own, if any, followed by the agent's script.
func (a *Agent) userData(host hostfiles.Host, own []byte) ([]byte, error) {
	script, err := a.script(host)
	if err != nil {
		return nil, err
	}
	var b bytes.Buffer
	w := multipart.NewWriter(&b)
	fmt.Fprintf(&b, "Content-Type: multipart/mixed; boundary=%s\r\nMIME-Version: 1.0\r\n\r\n", w.Boundary())
	add := func(header textproto.MIMEHeader, body io.Reader) {
		// A bytes.Buffer takes every write.
		part, _ := w.CreatePart(header)
		_, _ = io.Copy(part, body)
	}
	// cloud-init tells what a text/plain part is by its first line, and runs scripts in order of name.
	addText := func(name string, text []byte) {
		add(textproto.MIMEHeader{
			"Content-Type":              {"text/plain; charset=utf-8"},
			"Content-Transfer-Encoding": {"base64"},
			"Content-Disposition":       {"attachment; filename=" + name},
		}, strings.NewReader(base64.StdEncoding.EncodeToString(text)))
	}
	if len(own) > 0 && isMIME(own) {
		msg, err := mail.ReadMessage(bytes.NewReader(own))
		if err != nil {
			return nil, errors.New("the user data has a malformed MIME header")
		}
		add(textproto.MIMEHeader(msg.Header), msg.Body)
	} else if len(own) > 0 {
		addText("user-data", own)
	}
	addText("zz-anyvip", script)
	err = w.Close()
	return b.Bytes(), err
}
