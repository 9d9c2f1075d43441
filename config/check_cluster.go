package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/taint"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/keys"
)

func checkTaint(text string) error {
	if _, err := taint.Parse(text); err != nil {
		return fmt.Errorf("%s %w", quote(text), err)
	}
	return nil
}

func checkClusterKeys(text string) error {
	_, err := keys.Parse(text)
	return err
}

var (
	socketPath = regexp.MustCompile(`^(/[\w.@+-]+)+$`)
	token      = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	hex256     = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

func checkKubernetesVersion(text string) error {
	v, revised, err := version.ParseRequest(text)
	switch {
	case err != nil:
		return fmt.Errorf("%s is not a Kubernetes version; write all three numbers, like v1.36.3, or leave it out",
			quote(text))
	case revised:
		return fmt.Errorf("%q names a release, not a Kubernetes version; try %q", text, v.Kubernetes())
	}
	return nil
}

func checkSocket(text string) error {
	const maxPath = 107 // of a Unix socket
	file, isURL := strings.CutPrefix(text, "unix://")
	switch {
	case !isCleanPath(file) || len(file) > maxPath:
		return fmt.Errorf("%s is not a socket's URL; write one like unix:///run/containerd/containerd.sock", quote(text))
	case !isURL:
		return fmt.Errorf("%s is not a URL; try %s", quote(text), quote("unix://"+text))
	}
	return nil
}

func checkToken(text string) error {
	if !token.MatchString(text) {
		return errors.New("must be 6 lower-case letters or digits, a dot, and 16 more; `kubeadm token generate` makes one")
	}
	return nil
}

func checkCertKey(text string) error {
	if !hex256.MatchString(text) {
		return errors.New("must be 64 hex digits; `kubeadm certs certificate-key` makes one")
	}
	return nil
}

// checkCAHash never quotes the value, because the secret certificate key is easily put here by mistake.
func checkCAHash(text string) error {
	digits, named := strings.CutPrefix(text, "sha256:")
	switch {
	case !hex256.MatchString(digits):
		return errors.New(`must be "sha256:" and 64 hex digits, as in kubeadm's join command`)
	case !named:
		return errors.New(`has no algorithm; put "sha256:" before the digits`)
	}
	return nil
}

func checkReleaseKey(text string) error {
	_, err := image.ParsePublicKey(text)
	return err
}
