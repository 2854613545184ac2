package hostfiles

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
)

// maxCloudInitContent is how many characters Cluster API allows in one file's content.
const maxCloudInitContent = 10_240

// CloudInitFile is an entry of cloud-init's write_files, or of Cluster API's files.
type CloudInitFile struct {
	Path        string `json:"path"`
	Owner       string `json:"owner"`
	Permissions string `json:"permissions"`
	Encoding    string `json:"encoding"`
	Content     string `json:"content"`
}

// ClusterAPI returns the files of Kubeadm for a kubeadmConfigSpec. A config
// that is too long for one file is spread over several in the same folder.
func (c *Config) ClusterAPI(h Host, image string) ([]CloudInitFile, error) {
	files, err := c.Kubeadm(h, image)
	if err != nil {
		return nil, err
	}
	entries, err := splitConfig(c.Documents)
	if err != nil {
		return nil, err
	}
	for i := 1; i < len(entries); i++ {
		entries[i].Path = fmt.Sprintf("%s-%d.yaml", strings.TrimSuffix(ConfigPath, ".yaml"), i+1)
	}
	for _, f := range files {
		if f.Path != ConfigPath {
			entries = append(entries, encodeForCloudInit(f))
		}
	}
	return entries, nil
}

// splitConfig halves documents until each part fits in one file.
func splitConfig(documents [][]byte) ([]CloudInitFile, error) {
	whole := encodeForCloudInit(configFile(ConfigPath, documents))
	if len(whole.Content) <= maxCloudInitContent {
		return []CloudInitFile{whole}, nil
	}
	if len(documents) == 1 {
		return nil, fmt.Errorf("one object of the config packs to %d characters, and Cluster API allows %d in a file: "+
			"divide the largest Secret or VIPAdvertisement", len(whole.Content), maxCloudInitContent)
	}
	first, err := splitConfig(documents[:len(documents)/2])
	if err != nil {
		return nil, err
	}
	second, err := splitConfig(documents[len(documents)/2:])
	return append(first, second...), err
}

// encodeForCloudInit encodes every file, because user data may be run as a Jinja template.
// It compresses only a file that is too long, since Cluster API's Ignition format takes no gzip.
func encodeForCloudInit(f File) CloudInitFile {
	content, encoding := f.Content, "base64"
	if base64.StdEncoding.EncodedLen(len(content)) > maxCloudInitContent {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(content) // Writing to a buffer cannot fail.
		_ = w.Close()
		content, encoding = packed.Bytes(), "gzip+base64"
	}
	return CloudInitFile{f.Path, "root:root", fmt.Sprintf("%04o", f.Mode), encoding, base64.StdEncoding.EncodeToString(content)}
}
