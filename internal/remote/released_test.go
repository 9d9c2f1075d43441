package remote

import (
	"crypto/x509/pkix"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"monok8s.io/monok8s/internal/testkit/released"
	"monok8s.io/monok8s/internal/users"
)

func TestTheReleasedProtocolRemains(t *testing.T) {
	f, facts := serve(t), []string{"port " + Port}
	for _, path := range []string{planPath, runPath} {
		// The request is empty, so a route that exists answers with another error.
		_, err := f.post(t.Context(), path, "application/json", nil, 0)
		if err != nil && !strings.Contains(err.Error(), "404 Not Found") {
			facts = append(facts, "route POST "+path)
		}
	}
	messages := map[string]reflect.Type{"plan": reflect.TypeFor[Plan](), "frame": reflect.TypeFor[frame]()}
	for message, of := range messages {
		for field := range of.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name != "-" {
				facts = append(facts, fmt.Sprintf("%s.%s %s", message, name, field.Type))
			}
		}
	}
	for _, group := range []string{"kubeadm:cluster-admins", "system:masters"} {
		if role, _ := f.server.RoleOf(pkix.Name{Organization: []string{group}}); role == users.Admin {
			facts = append(facts, "admin group "+group)
		}
	}
	released.Check(t, "testdata/released-protocol.txt", facts)
}
