package v1alpha1

import "encoding/json"

// Duration is a length of time with its unit, such as 250ms or 9s. Only 0 needs no unit.
//
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
type Duration string

// UnmarshalJSON keeps a bare number as text, for validation to judge.
func (d *Duration) UnmarshalJSON(b []byte) error {
	if json.Unmarshal(b, (*json.Number)(d)) == nil {
		return nil
	}
	return json.Unmarshal(b, (*string)(d))
}

// SecretKeyRef names one key of a Secret: a manifest beside the other files on
// day 0, or a Secret in the manager's namespace.
type SecretKeyRef struct {
	// Name of the Secret.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
	// Key within the Secret.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$`
	Key string `json:"key"`
}

// Reason names why a VIP is not announced, a session is down or an object is not
// in force. Status, logs, events and metrics all use the same word.
type Reason string
