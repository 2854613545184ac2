package firstboot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
)

// The keys under which Metal3 looks for the parts of a config drive.
const (
	UserDataKey    = "userData"
	NetworkDataKey = "networkData"
	MetaDataKey    = "metaData"
)

// maxUserData leaves room in a Secret, of at most 1 MiB, to encode the user data
// and add to it.
const maxUserData = 512 << 10

// cloudInitHeader matches the first lines that cloud-init knows.
var cloudInitHeader = regexp.MustCompile(`^(?i)#(!|cloud-|include|part-handler|# *template:)`)

// Boot is what all hosts of a set have in common at first boot.
type Boot struct {
	os       v1alpha1.OSFamily
	userData []byte
	agent    *Agent
}

// NewBoot checks that os can use the user data and the agent. Either may be nil.
func NewBoot(os v1alpha1.OSFamily, userData []byte, agent *Agent) (Boot, error) {
	if agent != nil && os != v1alpha1.OSLinux {
		return Boot{}, fmt.Errorf("agent needs a Linux image, not %s", os)
	}
	// User data is recognised by its first line, which a byte order mark or blank lines would hide.
	userData = bytes.TrimLeft(userData, "\ufeff \t\r\n")
	switch {
	case len(userData) == 0:
	case len(userData) > maxUserData:
		return Boot{}, fmt.Errorf("the user data is larger than the limit of %d KiB", maxUserData>>10)
	case !utf8.Valid(userData) || bytes.Contains(userData, []byte{0}):
		return Boot{}, errors.New("the user data is not UTF-8 text: save it as that, uncompressed")
	case os == v1alpha1.OSCoreOS:
		if err := checkIgnition(userData); err != nil {
			return Boot{}, err
		}
	case os == v1alpha1.OSLinux && !cloudInitHeader.Match(userData) && !isMIME(userData):
		return Boot{}, errors.New("cloud-init would ignore the user data: begin it with #cloud-config or #!, or use MIME")
	}
	return Boot{os, userData, agent}, nil
}

// Render returns the content of a host's Secret. Parts that it lacks are left out.
func (b Boot) Render(host hostfiles.Host, layout Layout) (map[string][]byte, error) {
	parts := map[string][]byte{}
	var err error
	// Metal3's own metadata lacks the key that cloudbase-init reads.
	if parts[MetaDataKey], err = json.Marshal(map[string]string{"hostname": host.Name}); err != nil {
		return nil, err
	}
	if b.os != v1alpha1.OSCoreOS && len(layout.links) > 0 {
		if parts[NetworkDataKey], err = json.Marshal(layout.networkData()); err != nil {
			return nil, err
		}
	}
	switch {
	case b.os == v1alpha1.OSCoreOS:
		parts[UserDataKey], err = ignition(host.Name, layout, b.userData)
	case b.agent != nil:
		parts[UserDataKey], err = b.agent.userData(host, b.userData)
	case len(b.userData) > 0:
		parts[UserDataKey] = b.userData
	}
	return parts, err
}
