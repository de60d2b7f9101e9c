package registry

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cuthin/cuthin/internal/safefile"
)

// under returns a path below the folder that a variable names, or else below one in the home folder.
// It returns "" if there is neither.
func under(variable, inHome, name string) string {
	if folder := os.Getenv(variable); folder != "" {
		return filepath.Join(folder, name)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, inHome, name)
}

// certFolders returns the places where Docker and podman keep a folder of certificates for each host.
func certFolders() []string {
	return []string{
		under("DOCKER_CONFIG", ".docker", "certs.d"),
		under("XDG_CONFIG_HOME", ".config", "docker/certs.d"),
		under("XDG_CONFIG_HOME", ".config", "containers/certs.d"),
		"/etc/docker/certs.d",
		"/etc/containers/certs.d",
	}
}

// tlsConfig trusts the system's authorities, those in some files, and those that certs.d has for some hosts.
func tlsConfig(caFiles, hosts []string) (*tls.Config, error) {
	config := new(tls.Config)
	for _, path := range caFiles {
		if err := addAuthorities(config, path); err != nil {
			return nil, err
		}
	}
	for _, folder := range certFolders() {
		for _, host := range hosts {
			if folder == "" || !filepath.IsLocal(host) {
				continue
			}
			if err := addFolder(config, filepath.Join(folder, host)); err != nil {
				return nil, err
			}
		}
	}
	return config, nil
}

// addFolder reads a host's folder: NAME.crt is an authority, and NAME.cert with NAME.key is a client certificate.
func addFolder(config *tls.Config, folder string) error {
	entries, _ := os.ReadDir(folder) // most hosts have none
	for _, entry := range entries {
		var err error
		switch path := filepath.Join(folder, entry.Name()); filepath.Ext(path) {
		case ".crt":
			err = addAuthorities(config, path)
		case ".cert":
			err = addClientCertificate(config, path)
		}
		// The daemon's files may be closed to other users.
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func addClientCertificate(config *tls.Config, path string) error {
	key := strings.TrimSuffix(path, ".cert") + ".key"
	pair, err := tls.LoadX509KeyPair(path, key)
	if errors.Is(err, fs.ErrNotExist) {
		return advisef("the client certificate %s needs its key in %s; an authority's certificate ends in .crt", path, key)
	}
	if err != nil {
		return advisef("cannot use the client certificate %s: %w", path, err)
	}
	config.Certificates = append(config.Certificates, pair)
	return nil
}

func addAuthorities(config *tls.Config, path string) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return advisef("there is no certificate file %s; check the path", path)
	}
	if err != nil {
		return advisef("cannot read the certificates: %w", err)
	}
	if config.RootCAs == nil {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return err
		}
	}
	// Windows exports a certificate in DER.
	if certificate, err := x509.ParseCertificate(data); err == nil {
		config.RootCAs.AddCert(certificate)
	} else if !config.RootCAs.AppendCertsFromPEM([]byte(safefile.Text(data))) {
		return advisef("%s holds no certificate; it should have a line -----BEGIN CERTIFICATE-----", path)
	}
	return nil
}
