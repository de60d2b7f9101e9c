package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/registry"
)

// RegistryFlags are the choices of every command that takes an image.
type RegistryFlags struct {
	CAFile           []string `name:"ca-file" sep:"none" placeholder:"FILE" help:"Also trust the certificate authorities in this file, for registries. May be repeated."`
	InsecureRegistry []string `placeholder:"HOST" help:"Allow plain HTTP, or any certificate, for this host, as in registry:5000. May be repeated."`
	AllowHost        []string `placeholder:"HOST" help:"Let a registry use this private address for its tokens or its data. May be repeated."`
}

// Validate refuses what is no host. The parser calls it.
func (f RegistryFlags) Validate() error { return f.registries(nil).Check() }

func (f RegistryFlags) registries(c *Console) bundle.RegistryOptions {
	return bundle.RegistryOptions{
		CAFiles: f.CAFile, Insecure: f.InsecureRegistry, Allowed: f.AllowHost,
		Retrying: func(sentence string) { c.Notice("%s", sentence) },
	}
}

// withRegistryFlag adds to a refusal the flag that would lift it, if any would.
func withRegistryFlag(err error) error {
	e, ok := errors.AsType[*registry.OptionError](err)
	switch {
	case !ok:
		return err
	case e.Option == "CAFiles":
		return fmt.Errorf("%w, with --ca-file FILE", err)
	case e.Option == "Allowed":
		return fmt.Errorf("%w, with --allow-host %s, or with --insecure-registry %[2]s if it has no HTTPS", err, e.Host)
	}
	return fmt.Errorf("%w, with --insecure-registry %s", err, cmp.Or(e.Host, "HOST"))
}
