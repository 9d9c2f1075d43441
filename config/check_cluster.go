package config

import (
	"fmt"

	"monok8s.io/monok8s/internal/taint"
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
