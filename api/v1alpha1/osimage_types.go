package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// OSImage is a whole-disk image that the image store fetches, verifies and
// serves to hosts. Editing or deleting it changes no host that already has it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=anyvip
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=OS,type=string,JSONPath=`.spec.os`
// +kubebuilder:printcolumn:name=Arch,type=string,JSONPath=`.spec.architecture`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Detail,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type OSImage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec OSImageSpec `json:"spec"`
	// +optional
	Status OSImageStatus `json:"status,omitzero"`
}

// OSFamily says how an image is configured at first boot.
//
// +kubebuilder:validation:Enum=CoreOS;Linux;Windows
type OSFamily string

// The families: Ignition, cloud-init and cloudbase-init.
const (
	OSCoreOS  OSFamily = "CoreOS"
	OSLinux   OSFamily = "Linux"
	OSWindows OSFamily = "Windows"
)

// OSImageSpec says what the image is and where to get it.
//
// +kubebuilder:validation:XValidation:rule="!has(self.pullSecret) || self.url.startsWith('oci://')",message="pullSecret needs an oci:// url"
type OSImageSpec struct {
	// OS is CoreOS (Ignition), Linux (cloud-init) or Windows (cloudbase-init).
	OS OSFamily `json:"os"`
	// Architecture is that of the hosts which can boot the image.
	// +kubebuilder:validation:Enum=x86_64;aarch64;ppc64le
	// +kubebuilder:default=x86_64
	// +optional
	Architecture string `json:"architecture,omitempty"`
	// Format is that of the file, which must not be compressed.
	// +kubebuilder:validation:Enum=raw;qcow2
	Format string `json:"format"`
	// URL is http://, https:// or oci://REGISTRY/REPOSITORY. In a repository,
	// the checksum names the layer that holds the file.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule="self.matches('^(https?|oci)://[^ ]+$')",message="must begin with http://, https:// or oci://, and hold no space"
	URL string `json:"url"`
	// Checksum is the file's SHA-256 or SHA-512 in hex, with or without
	// "sha256:" or "sha512:" before it.
	// +kubebuilder:validation:MaxLength=135
	// +kubebuilder:validation:XValidation:rule="self.matches('^(?i)((sha256:)?[0-9a-f]{64}|(sha512:)?[0-9a-f]{128})$')",message="must be a SHA-256 or SHA-512 in hex"
	Checksum string `json:"checksum"`
	// PullSecret names a Secret of type kubernetes.io/dockerconfigjson in this namespace.
	// +optional
	PullSecret string `json:"pullSecret,omitempty"`
	// CABundle holds the PEM certificates to trust for this source, in place of the public roots.
	// +optional
	CABundle string `json:"caBundle,omitempty"`
}

// OSImageStatus describes the store's copy.
type OSImageStatus struct {
	// URL is where hosts get the verified image.
	// +optional
	URL string `json:"url,omitempty"`
	// StoredBytes is the size of the store's verified copy.
	// +optional
	StoredBytes int64 `json:"storedBytes,omitempty"`
	// TotalBytes is the image's size, once it is verified.
	// +optional
	TotalBytes int64 `json:"totalBytes,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// OSImageList is a list of OSImages.
//
// +kubebuilder:object:root=true
type OSImageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OSImage `json:"items"`
}

func init() { register(&OSImage{}, &OSImageList{}) }
