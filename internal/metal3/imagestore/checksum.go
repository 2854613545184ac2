package imagestore

import (
	_ "crypto/sha256" // The digest package uses only the hashes that are linked in.
	_ "crypto/sha512"
	"errors"
	"strings"

	"github.com/opencontainers/go-digest"
)

// Checksum identifies an image by its content.
type Checksum struct {
	// Algorithm is sha256 or sha512.
	Algorithm digest.Algorithm
	// Hex is in lower case.
	Hex string
}

// ParseChecksum reads a SHA-256 or SHA-512 in hex, with or without its
// algorithm and a colon before it.
func ParseChecksum(s string) (Checksum, error) {
	for _, c := range []Checksum{{Algorithm: "sha256"}, {Algorithm: "sha512"}} {
		c.Hex = strings.TrimPrefix(strings.ToLower(s), string(c.Algorithm)+":")
		if c.Algorithm.Validate(c.Hex) == nil {
			return c, nil
		}
	}
	return Checksum{}, errors.New("the checksum must be a SHA-256 or SHA-512 in hex")
}

// ChecksumOfURL returns the image that a URL of any store, or its path, names.
func ChecksumOfURL(url string) (Checksum, bool) {
	_, name, _ := strings.Cut(url, urlPrefix)
	return checksumOfFile(name)
}

func checksumOfFile(name string) (Checksum, bool) {
	c, err := ParseChecksum(strings.Replace(name, "-", ":", 1))
	return c, err == nil && c.file() == name
}

// Path is the path of the image's URL.
func (c Checksum) Path() string { return urlPrefix + c.file() }

func (c Checksum) String() string { return string(c.Algorithm) + ":" + c.Hex }

func (c Checksum) file() string { return string(c.Algorithm) + "-" + c.Hex }
