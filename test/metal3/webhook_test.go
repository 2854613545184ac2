package metal3

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

// startWebhook has the API server enforce those rules of Metal3's webhook that
// concern the fields which a consumer writes.
func startWebhook(t testing.TB, s *apiserver.Server) {
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, r admission.Request) admission.Response {
		var h, old bmo.BareMetalHost
		_ = json.Unmarshal(r.OldObject.Raw, &old) // A new host has none.
		if err := errors.Join(json.Unmarshal(r.Object.Raw, &h), validate(&old, &h)); err != nil {
			return admission.Denied(err.Error())
		}
		return admission.Allowed("")
	})})
	t.Cleanup(server.Close)
	ca, _ := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: metal3}
webhooks:
  - name: baremetalhost.metal3.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    clientConfig: {url: %q, caBundle: %s}
    rules: [{apiGroups: [metal3.io], apiVersions: ["*"], resources: [baremetalhosts], operations: [CREATE, UPDATE]}]
`, server.URL, ca))
	eventually(t, "the webhook is in force", func() error {
		h := &bmo.BareMetalHost{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "x"}, Spec: bmo.BareMetalHostSpec{DisablePowerOff: true}}
		err := s.Client.Create(t.Context(), h, client.DryRunAll)
		return lab.Expect(err != nil && strings.Contains(err.Error(), "cannot be offline"), "got %v", err)
	})
}

func validate(old, h *bmo.BareMetalHost) error {
	for key, ref := range bootSecrets(h) {
		if ref.Namespace != "" && ref.Namespace != h.Namespace {
			return fmt.Errorf("%s is in another namespace", key)
		}
	}
	if image := h.Spec.Image; image != nil {
		_, urlErr := url.ParseRequestURI(image.URL)
		_, _, sumErr := image.GetChecksum()
		if err := errors.Join(urlErr, sumErr); err != nil {
			return err
		}
	}
	switch {
	case h.Spec.DisablePowerOff && !h.Spec.Online:
		return errors.New("a host with disablePowerOff cannot be offline")
	case old.Spec.BootMACAddress != "" && old.Spec.BootMACAddress != h.Spec.BootMACAddress:
		return errors.New("bootMACAddress cannot change")
	case old.Spec.BMC.Address != "" && old.Spec.BMC.Address != h.Spec.BMC.Address:
		return errors.New("the BMC's address cannot change")
	}
	return nil
}
