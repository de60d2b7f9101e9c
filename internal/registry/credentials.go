package registry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/cuthin/cuthin/internal/safefile"
)

// keychain asks each place in turn, where the library alone reads only the first file that it finds.
// It asks again every minute, since a helper's password may expire within a run.
func (c *Client) keychain() authn.Keychain {
	session := fmt.Sprintf("/run/containers/%d/auth.json", os.Getuid())
	if folder := os.Getenv("XDG_RUNTIME_DIR"); folder != "" {
		session = filepath.Join(folder, "containers", "auth.json")
	}
	all := authn.NewMultiKeychain(
		authFile(os.Getenv("REGISTRY_AUTH_FILE")),
		authn.DefaultKeychain,
		authFile(session),
		authFile(under("XDG_CONFIG_HOME", ".config", "containers/auth.json")),
	)
	return authn.RefreshingKeychain(&boundedKeychain{inner: all, limit: 2 * c.silence}, time.Minute)
}

// A boundedKeychain is for one repository. It does not wait for ever for a credential
// helper, and where one fails in the middle of a run, the last credentials stay in use.
type boundedKeychain struct {
	inner authn.Keychain
	limit time.Duration
	last  authn.Authenticator
}

func (k *boundedKeychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return k.ResolveContext(context.Background(), target)
}

func (k *boundedKeychain) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	late := advisef("the credential helper for %s gave no answer in %v; check it with docker login", target.RegistryStr(), k.limit)
	ctx, stop := context.WithTimeoutCause(ctx, k.limit, late)
	defer stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	found := make(chan authn.Authenticator, 1)
	go func() {
		if auth, err := k.inner.Resolve(target); err != nil {
			fail(err)
		} else {
			found <- auth
		}
	}()
	select {
	case k.last = <-found:
	case <-ctx.Done():
	}
	if k.last == nil {
		return nil, context.Cause(ctx)
	}
	return k.last, nil
}

// An authFile is the path of what podman login writes.
type authFile string

func (f authFile) Resolve(target authn.Resource) (authn.Authenticator, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return authn.Anonymous, nil
	}
	if err != nil {
		return nil, advisef("cannot read the credentials: %w", err)
	}
	file, err := config.LoadFromReader(strings.NewReader(safefile.Text(data)))
	if err != nil {
		return nil, advisef("cannot read the credentials in %s: %w; remove it, and log in again", f, err)
	}
	for _, key := range authKeys(target) {
		entry := file.AuthConfigs[key]
		if file.CredentialHelpers[key] != "" {
			if entry, err = file.GetAuthConfig(key); err != nil {
				return nil, err
			}
		}
		found := authn.AuthConfig{
			Username: entry.Username, Password: entry.Password,
			IdentityToken: entry.IdentityToken, RegistryToken: entry.RegistryToken,
		}
		if found != (authn.AuthConfig{}) {
			return authn.FromConfig(found), nil
		}
	}
	return authn.Anonymous, nil
}

// authKeys returns the names that a repository's credentials may lie under, the narrowest first.
func authKeys(target authn.Resource) (keys []string) {
	host := target.RegistryStr()
	spellings, legacy := []string{host}, "https://"+host
	if host == name.DefaultRegistry {
		spellings, legacy = []string{strings.TrimPrefix(host, "index."), host}, authn.DefaultAuthKey
	}
	for _, spelling := range spellings {
		for key := spelling + strings.TrimPrefix(target.String(), host); key != "."; key = path.Dir(key) {
			keys = append(keys, key)
		}
	}
	return append(keys, legacy)
}
