package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

// The kernel takes a TCP-MD5 key of at most 80 bytes.
func TestValidateRefusesAPasswordThatTheAgentWould(t *testing.T) {
	for password, valid := range map[string]bool{
		strings.Repeat("p", 80):        true,
		strings.Repeat("p", 80) + "\n": true,
		strings.Repeat("p", 81):        false,
		strings.Repeat("ä", 41):        false,
	} {
		file := filepath.Join(t.TempDir(), "anyvip.yaml")
		config := lab.Secret("bgp", "password", password) + lab.Advertisement() +
			lab.Manifest("BGPPeer", "rack1", "address: 10.1.0.1", "localASN: 65101", "passwordSecretRef: {name: bgp, key: password}")
		lab.Must(t, os.WriteFile(file, []byte(config), 0o600))
		out, err := clitest.Run("", "validate", file)
		if err != nil {
			out += err.Error()
		}
		if (err == nil) != valid || !valid && !strings.Contains(out, "longer than the 80 bytes") || strings.Contains(out, password[:20]) {
			t.Errorf("for a password of %d bytes, validate says: %s", len(password), out)
		}
	}
}
